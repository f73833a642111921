"""These tests write pickles, as other programs do, to check that reading them runs nothing."""

import argparse
import io
import pickle
import random
import sys
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch

from ganloom import InputError
from ganloom.weights.pickles import module_weights, read_pickle, unwrapped
from tests.media.damage import damaged

WRITERS = {
    "zip": torch.save,
    "legacy": lambda content, path: torch.save(content, path, _use_new_zipfile_serialization=False),
    "plain": lambda content, path: path.write_bytes(pickle.dumps(content)),
}


@pytest.fixture(params=WRITERS)
def written(request, tmp_path):
    def write(content):
        WRITERS[request.param](content, tmp_path / "file")
        return tmp_path / "file"

    return write


def test_tensors_views_and_plain_values_are_read(written):
    grid = torch.arange(12.0).view(3, 4)
    tensors = {
        "grid": grid,
        "view": grid.T[1:],
        "half": grid.half(),
        "count": torch.tensor(3),
        "empty": grid[:0],
    }
    read = read_pickle(
        written({"tensors": tensors, "args": argparse.Namespace(size=8), "rate": np.float64(0.5)})
    )
    torch.testing.assert_close(read["tensors"], tensors)
    assert (read["args"].state, read["rate"]) == ({"size": 8}, 0.5)


def test_arrays_beside_the_weights_are_passed_over(written):
    others = {"random": np.random.RandomState(0), "losses": np.ones(3), "scores": np.array([])}
    read = read_pickle(written({"weight": torch.ones(2), **others}))
    assert read["weight"].tolist() == [1, 1]


def test_a_pickled_module_gives_its_weights_through_stand_ins(written):
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(2))
    names = ["torch.nn.modules.container.Sequential", "torch.nn.modules.batchnorm.BatchNorm1d"]
    torch.testing.assert_close(
        module_weights(read_pickle(written(module), names).state), dict(module.state_dict())
    )


def test_an_unknown_callable_is_refused_without_running(written, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(InputError, match="will not run"):
        read_pickle(written({"weights": Toucher()}))
    assert not (tmp_path / "ran").exists()


def test_a_file_cut_anywhere_is_refused(written):
    path = written({"weight": torch.ones(50)})
    content = path.read_bytes()
    for length in random.Random(0).sample(range(len(content)), 40):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="file"):
            read_pickle(path)


def test_wrapper_prefixes_are_dropped():
    assert unwrapped({"module._orig_mod.body.module_list.0": 1}) == {"body.module_list.0": 1}


def test_names_that_differ_only_in_a_wrapper_are_refused():
    with pytest.raises(InputError, match=r"both a and module\.a"):
        unwrapped({"a": 1, "module.a": 2})


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def write_old(path, keys):
    """As PyTorch 0.3 did: the tensor views the last three values of a storage of four."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", torch.FloatStorage, "0", "cuda:0", 4, ("1", 1, 3)) if value is ... else None

    tensor, file = Call(torch._utils._rebuild_tensor, (..., 1, (2,), (1,))), io.BytesIO()
    weights = Call(OrderedDict, ([["module.a", Call(torch.nn.Parameter, (tensor, True))]],), {"items": 1})
    for part in (torch.serialization.MAGIC_NUMBER, 1001, {}, weights, keys):
        Pickler(file, 2).dump(part)
    path.write_bytes(file.getvalue() + np.int64(4).tobytes() + np.arange(4, dtype="f4").tobytes())
    return path


def test_the_oldest_format_is_read_whole_or_not_at_all(tmp_path):
    assert dict(read_pickle(write_old(tmp_path / "a", ["0"])).items())["module.a"].tolist() == [2, 3]
    with pytest.raises(InputError, match="no values"):
        read_pickle(write_old(tmp_path / "a", []))


def test_a_small_file_cannot_claim_much_memory(tmp_path):
    torch.save(torch.zeros(1).expand(10**6, 10**6), tmp_path / "a")
    with pytest.raises(InputError, match="far larger"):
        read_pickle(tmp_path / "a")
    (tmp_path / "a").write_bytes(b"\x80\2}r\0\0\0\1.")
    with pytest.raises(InputError, match="more objects"):
        read_pickle(tmp_path / "a")


def test_any_tensors_read_back(written):
    rng = random.Random(0)
    dtypes = [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.int16, torch.int8, torch.bool]
    tensors = {}
    for number in range(40):
        shape = [rng.randint(1, 4) for _ in range(3)]
        tensor = torch.arange(np.prod(shape)).view(shape).to(rng.choice(dtypes))
        tensors[number] = tensor.permute(rng.sample(range(3), 3))[rng.randrange(2) :, :: rng.randint(1, 2)]
    torch.testing.assert_close(read_pickle(written(tensors)), tensors)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_damaged_file_is_read_or_refused(written):
    path = written({"weights": torch.nn.Linear(2, 2).state_dict(), "args": argparse.Namespace(size=8)})
    for content in damaged(path.read_bytes(), 0, 150):
        path.write_bytes(content)
        with suppress(InputError):
            read_pickle(path)


def test_no_way_of_naming_a_module_imports_it(tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("class Thing: ...")
    monkeypatch.syspath_prepend(tmp_path)
    rng = random.Random(0)
    for _ in range(50):
        name = rng.choice([b"Thing", b"OrderedDict", b"Thing.__init__", b"FloatStorage"])
        by_stack = b"\x8c\x08stranger\x8c%c%s\x93" % (len(name), name)
        call = rng.choice([b"cstranger\n%s\n)R" % name, b"(istranger\n%s\n" % name, by_stack + b")\x81"])
        (tmp_path / "a").write_bytes(rng.choice([b"%s.", b"]%sa.", b"}K\1%ss."]) % call)
        with pytest.raises(InputError, match="will not run"):
            read_pickle(tmp_path / "a")
    assert "stranger" not in sys.modules
