"""What Windows and macOS do otherwise, as far as any system can imitate it."""

import argparse
import ast
import io
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest
import torch
import torch.distributed as dist

import ganloom
from ganloom.backend import devices, kernels
from ganloom.base import files
from ganloom.cli import build_parser
from ganloom.engine import distributed
from ganloom.recipes import BUILT_IN
from tests.support import draw_photo, run_here


def narrow_streams(monkeypatch, errors="surrogateescape"):
    """As Windows opens a pipe. Returns a function that reads what was written."""
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", errors, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    return lambda: stream.buffer.getvalue().decode("cp1252")


def commands(parser, words=()):
    yield words
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield from commands(child, (*words, name))


def test_every_help_prints_in_a_narrow_code_page(monkeypatch):
    written = narrow_streams(monkeypatch)
    for words in {*commands(build_parser([])), *(("train", recipe) for recipe in BUILT_IN)}:
        with pytest.raises(SystemExit, match="0"):
            run_here(*words, "--help")
    assert "usage:" in written() and "\\u2212" not in written()


@pytest.mark.parametrize("errors", ["strict", "surrogateescape"])
def test_any_name_prints_in_a_narrow_code_page(tmp_path, monkeypatch, errors):
    photo, run = draw_photo(tmp_path / "é写.png"), tmp_path / "é写"
    written = narrow_streams(monkeypatch, errors)
    ganloom.train("singan", photo, run, preset="tiny", steps=4)
    assert "é\\u5199" in written()
    for status, *words in ((0, "sample", run, "--out", run / "new"), (2, "resume", run / "missing")):
        written = narrow_streams(monkeypatch, errors)
        assert run_here(*words) == status
        assert "é\\u5199" in written()


def test_no_text_file_is_opened_in_the_systems_encoding():
    def lacks_encoding(call):
        name, given = getattr(call.func, "attr", getattr(call.func, "id", "")), call.args
        modes = [part.value for part in given if isinstance(part, ast.Constant)]
        is_method = isinstance(call.func, ast.Attribute)
        return "encoding" not in [keyword.arg for keyword in call.keywords] and (
            (name, len(given)) in (("read_text", 0), ("write_text", 1))
            or (name == "open" and bool({"r", "w", "a", "x"} & set(modes)) and len(given) == 2 - is_method)
        )

    assert [
        f"{file.name}:{node.lineno}"
        for file in Path(ganloom.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Call) and lacks_encoding(node)
    ] == []


def test_a_suggested_command_suits_the_command_prompt(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        shown = [files.quoted(PureWindowsPath(name)) for name in (r"runs\one", r"my runs\one")]
    assert shown == [r"runs\one", r'"my runs\one"']


def test_processes_meet_without_libuv(monkeypatch):
    monkeypatch.setattr(distributed, "HAS_LIBUV", False)
    store = distributed._local_store()
    dist.TCPStore("127.0.0.1", store.port, use_libuv=False).set("key", "value")
    assert store.get("key") == b"value"


@pytest.fixture
def idle_card(monkeypatch):
    run = subprocess.run

    def answer(command, **options):
        listed = subprocess.CompletedProcess(command, 0, b"NVIDIA GeForce RTX 3060\r\nAnother\r\n")
        return listed if command[0] == "nvidia-smi" else run(command, **options)

    monkeypatch.setattr(devices.shutil, "which", lambda name: name if name == "nvidia-smi" else None)
    monkeypatch.setattr(subprocess, "run", answer)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("cuda", "cause"), [(None, "built without CUDA"), ("13.0", "Update NVIDIA's driver")]
)
def test_a_card_that_torch_cannot_use_is_named_once(idle_card, photo, tmp_path, monkeypatch, cuda, cause):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    for device, count in (("auto", 1), ("cpu", 0)):
        ganloom.train("singan", photo, tmp_path / device, preset="tiny", steps=4, device=device)
        log = (tmp_path / device / "log.txt").read_text("utf-8")
        assert log.count("RTX 3060, but") == log.count(cause) == count
    with pytest.raises(ganloom.InputError, match=cause):
        devices.choose_device("cuda")


def test_a_card_that_the_user_has_hidden_is_not_named(idle_card, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.unusable_gpu() is None


def test_routing_changes_neither_values_nor_gradients(monkeypatch):
    pictures, grid = torch.rand(2, 3, 8, 8, requires_grad=True), torch.rand(2, 6, 6, 2, requires_grad=True)

    def results():
        made = kernels.antialiased(kernels.grid_sample(pictures, grid, "border", "bicubic"), (3, 3))
        return made, *torch.autograd.grad(made.square().sum(), (pictures, grid))

    direct = results()
    monkeypatch.setattr(kernels, "_lacks", lambda *_: True)
    torch.testing.assert_close(results(), direct, rtol=0, atol=0)
