"""Each failure is provoked on a real recipe, and must be named in the terminal and the report."""

import errno
import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import torch
from torch import nn

import ganloom
from ganloom.cli import main
from ganloom.engine.health import Advice, Diagnostics, problems_in_diagnostics, variety
from ganloom.engine.updates import step_on_device
from ganloom.optim.muon import Muon
from ganloom.recipes.stylegan2.methods.adversarial import Adversarial
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive
from tests.plain import Plain
from tests.support import ROOT, assert_same_state, draw_pictures, final_state, metrics, run_python

ADVERSARIAL = {"method": "adversarial", "preset": "tiny", "optim.muon_lr": 0}
QUICK = {"preset": "tiny", "train": {"microbatch": 4}, "log.every": 10}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return draw_pictures(tmp_path_factory.mktemp("data"))


def assert_named(run, words, flag):
    for file in ("log.txt", "report.html"):
        assert re.search(f"{words}.*Try .*{flag}", (run / file).read_text())


def spoil_the_critic(monkeypatch, is_spoiled, part="loss"):
    loss = Adversarial.critic_loss

    def spoiled(recipe, batch):
        terms = loss(recipe, batch)
        if is_spoiled(batch.progress.step):
            zero = terms["adversarial"] - terms["adversarial"].detach()
            terms["extra"] = zero.sqrt() if part == "gradient" else zero.detach() / 0
        return terms

    monkeypatch.setattr(Adversarial, "critic_loss", spoiled)


@pytest.mark.parametrize(
    ("part", "precision"), [("loss", "float32"), ("gradient", "bfloat16"), ("loss", "float16")]
)
def test_an_update_that_is_not_finite_is_skipped(pictures, tmp_path, monkeypatch, part, precision):
    spoil_the_critic(monkeypatch, lambda step: step == 1, part)
    ganloom.train("stylegan2", pictures, tmp_path, **ADVERSARIAL, steps=3, keep_every=1, precision=precision)
    first, second, third = (Archive.read(RunFolder(tmp_path).checkpoint(n)).tensors for n in (1, 3, 3))
    assert third["optimizer.critic/0/step"] == first["optimizer.critic/0/step"] + 1
    assert all(tensor.isfinite().all() for tensor in second.values())
    assert "not finite at step 2, so that update was skipped" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("kind", ["adam", "muon"])
def test_a_flag_on_the_device_skips_the_update_and_otherwise_changes_nothing(kind):
    def stepped(flag, gradient):
        weights = [torch.eye(8), torch.ones(8)]
        optimizer = (
            Muon(weights, 0.1, (0.5, 0.9), 0.1)
            if kind == "muon"
            else torch.optim.Adam(weights, 0.1, fused=True)
        )
        for weight in weights:
            weight.grad = weight * gradient
        optimizer.step() if flag is None else step_on_device(optimizer, torch.tensor(flag))
        assert all(slot.isfinite().all() for state in optimizer.state.values() for slot in state.values())
        return weights

    torch.testing.assert_close(stepped(True, float("nan")), [torch.eye(8), torch.ones(8)], rtol=0, atol=0)
    torch.testing.assert_close(stepped(False, 2), stepped(None, 2))


def test_repeated_failures_go_back_with_half_the_rate_and_replay_exactly(pictures, tmp_path, monkeypatch):
    run = tmp_path / "run"
    with monkeypatch.context() as patch:
        spoil_the_critic(patch, lambda step: step >= 6 and not (run / "superseded").exists())
        ganloom.train(
            "stylegan2", pictures, run, **ADVERSARIAL, steps=12, keep_every=2, optim={"schedule": "constant"}
        )
    assert "Going back to step 4, with half the learning rate" in (run / "report.html").read_text()
    rates = [row["generator/lr"] for row in metrics(run)]
    assert rates == [rates[0]] * 4 + [rates[0] / 2] * 8
    replay = shutil.copytree(run, tmp_path / "replay")
    ganloom.resume(replay, from_step=2)
    assert_same_state(replay, run)


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_failures_that_go_on_end_the_run_with_a_finite_model(pictures, tmp_path, capsys, processes):
    flags = [
        "--method=adversarial",
        "--preset=tiny",
        "--steps=30",
        "--optim.lr=1e30",
        "--checkpoint-every=1",
        f"--processes={processes}",
    ]
    assert main(["train", "stylegan2", str(pictures), f"--out={tmp_path}", *flags]) == 1
    assert "Going back 3 times did not help" in capsys.readouterr().err
    assert_named(tmp_path, "diverged", "--optim.lr")
    assert ganloom.load(tmp_path).generate().isfinite().all()


def test_divergence(photo, tmp_path):
    ganloom.train("singan", photo, tmp_path, preset="tiny", steps=40, optim={"lr": 0.5})
    assert_named(tmp_path, "Training is diverging", "--optim.lr")


@pytest.mark.slow
def test_a_critic_that_wins_by_memorising(tmp_path):
    for index in range(12):  # fine detail that can be learned only by heart
        noise = torch.randn(3, 16, 16, generator=torch.Generator().manual_seed(index))
        ganloom.save(noise / 2, tmp_path / "data" / f"{index}.png")
    unguarded = {"loss.gamma": 0, "augment.kind": "off", "log": {"every": 10, "preview_every": 50}}
    small = {"method": "adversarial", "preset": "cpu", "size": 16, "model.channel_max": 16, "steps": 700}
    ganloom.train("stylegan2", tmp_path / "data", tmp_path / "run", **small, **unguarded)
    assert_named(tmp_path / "run", "The critic has won", "--loss.gamma")
    assert_named(tmp_path / "run", "The critic is memorising", "--augment.kind")


def test_mode_collapse(pictures, tmp_path):
    class Collapsed(Plain):
        @classmethod
        def build_generator(cls, arch):
            """It learns, but only ever one picture."""
            return nn.Sequential(nn.Hardtanh(0, 1e-6), super().build_generator(arch))

    ganloom.train(Collapsed, pictures, tmp_path, steps=100, loss={"path_length": 0}, **QUICK)
    assert_named(tmp_path, "Mode collapse", "--optim.lr")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("modes", "is_named"), [(1, True), (3, True), (8, True), (16, False)])
def test_samples_that_repeat_a_few_pictures_are_a_collapse(seed, modes, is_named):
    real, others, jitter = torch.rand(3, 16, 3, 16, 16, generator=torch.Generator().manual_seed(seed))
    samples = others[torch.arange(16) % modes] + 0.02 * jitter
    found = dict(problems_in_diagnostics(Diagnostics(variety(samples, real)), Advice()))
    assert ("mode collapse" in found) == is_named


def test_a_generator_that_ignores_its_input(faces, face_encoder, tmp_path):
    options = {"loss.identity": 0, "optim": {"restoring_examples": 0, "lr": 0.002, "muon_lr": 0}}
    options |= {"method": "vector", "own_encoder": False}
    ganloom.train("simswap", faces, tmp_path, steps=100, identity_encoder=face_encoder, **QUICK, **options)
    assert_named(tmp_path, "ignores its input", "--loss.identity")


def test_running_out_of_memory_names_the_microbatch(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(Adversarial, "critic_loss", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(ganloom.RunFailed, match=r"Out of memory.*--train.microbatch from 2"):
        ganloom.train("stylegan2", pictures, tmp_path, **ADVERSARIAL, steps=2)


def test_a_full_disk_leaves_the_earlier_checkpoint_whole(tiny_run, tmp_path, monkeypatch, capsys):
    run, sync = shutil.copytree(tiny_run, tmp_path / "run"), os.fsync

    def full(descriptor):
        if list((run / "checkpoints").glob(".*partial")):
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    assert main(["resume", str(run), "--steps=14"]) == 1
    assert "The disk is full" in capsys.readouterr().err
    assert_same_state(run, tiny_run)
    assert not list(run.rglob("*.partial"))


def test_an_edited_setting_is_refused_by_name_unless_it_is_harmless(tiny_run, tmp_path):
    config = shutil.copytree(tiny_run, tmp_path / "run") / "config.toml"
    text = config.read_text()
    config.write_text(text.replace("seed = 0", "seed = 1"))
    with pytest.raises(ganloom.InputError, match=r"seed is 1 in .* but was 0"):
        ganloom.resume(config.parent, steps=13)
    config.write_text(text.replace("keep_last = 3", "keep_last = 1"))
    ganloom.resume(config.parent, steps=13)
    assert RunFolder(config.parent).checkpoint_steps() == [0, 4, 8, 12, 13]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fate", "words"),
    [
        ("raise", "Process 1 failed: KeyError: 'provoked'"),
        ("kill", f"Process 1 was killed by signal {signal.SIGKILL:d}"),
    ],
)
def test_a_failing_process_ends_the_job_with_its_error(photo, tmp_path, fate, words):
    command = ["train", f"{ROOT}/tests/failing.py:Failing", photo, "--out", tmp_path / "run", "--preset=tiny"]
    result = run_python(
        "-m", "ganloom", *command, "--processes=2", f"--fate={fate}", f"--marker={tmp_path}/failed"
    )
    assert result.returncode == 1
    assert words in result.stderr
    assert words in (tmp_path / "run" / "log.txt").read_text()


@pytest.mark.slow
def test_torchrun_ends_after_a_kill(photo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=0"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["-m", "ganloom", "train", f"{ROOT}/tests/failing.py:Failing", photo, "--out", tmp_path / "run"]
    command += [
        "--preset=tiny",
        "--steps=12",
        "--checkpoint-every=2",
        "--fate=kill",
        f"--marker={tmp_path}/failed",
    ]
    nodes = [subprocess.Popen([*launcher, f"--node-rank={rank}", *command], cwd=ROOT) for rank in range(2)]
    try:
        assert [node.wait(timeout=120) for node in nodes] == [1, 1]
    finally:
        for node in nodes:
            node.terminate()


def test_a_restart_never_takes_over_another_commands_run(photo, tiny_run, tmp_path, monkeypatch):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    with pytest.raises(ganloom.InputError, match="holds a run"):
        ganloom.train("singan", photo, run, preset="tiny", steps=12, keep_every=4, device="cpu", seed=1)
    ganloom.train("singan", photo, run, preset="tiny", steps=12, keep_every=4, device="cpu")
    assert "Resuming" in (run / "log.txt").read_text()
    assert final_state(run).keys() == final_state(tiny_run).keys()
