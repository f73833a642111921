"""These tests write pickles, as other programs do, to check that reading them runs nothing."""

import argparse
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch

from ganloom import InputError
from ganloom.pickles import module_weights, read_pickle, unwrapped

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
