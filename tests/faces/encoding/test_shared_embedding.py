"""The processes of a job each embed a share of the set."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
import torch

import ganloom
from ganloom.engine.distributed import World
from ganloom.faces.data.people import read_faces
from ganloom.faces.encoding.encoder import EncoderSpec, IdentityEncoder
from ganloom.faces.settings import FaceOptions
from tests.support import assert_same_state, draw_faces


@dataclass
class Threads(World):
    barrier: threading.Barrier = None
    sent: list = None

    def _gather(self, flat):
        self.sent[self.rank] = flat
        self.barrier.wait()
        everyones = torch.stack(self.sent)
        self.barrier.wait()
        return everyones


def test_shares_add_up_to_the_same_vectors_even_if_one_machine_has_them(faces, tmp_path, monkeypatch):
    monkeypatch.setattr("ganloom.faces.encoding.encoder.BATCH", 6)
    people, own = read_faces(faces, 16, FaceOptions()).training, threading.local()
    monkeypatch.setattr("ganloom.data.cache.cache_folder", lambda: tmp_path / str(own.rank))
    encoder, counts = IdentityEncoder(EncoderSpec(kind="iresnet", side=16, length=4, width=4)).eval(), []
    encoder.network.register_forward_hook(lambda _, __, output: counts.append((own.rank, len(output))))

    def embed(world):
        own.rank = world.rank
        with world.together():
            return encoder.uncentred_of(people, mirror=True)

    alone, barrier, sent = embed(World()), threading.Barrier(4, timeout=20), [None] * 4
    for photos in ([12, 8, 6, 6], [0, 0, 0, 0]):
        counts.clear()
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(embed, [Threads(rank, 4, barrier=barrier, sent=sent) for rank in range(4)])
            assert all(torch.equal(result, alone) for result in results)
        assert [sum(n for who, n in counts if who == rank) // 2 for rank in range(4)] == photos


@pytest.mark.slow
def test_two_processes_resume_with_an_empty_cache_as_one_does(face_encoder, tmp_path, monkeypatch):
    data = draw_faces(tmp_path, people=24)
    given = {"method": "vector", "identity_encoder": face_encoder, "own_encoder": False}
    for processes in (1, 2):
        run = tmp_path / str(processes)
        ganloom.train("simswap", data, run, preset="tiny", steps=2, **given)
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache-{processes}"))
            ganloom.resume(run, steps=3, processes=processes)
    assert_same_state(tmp_path / "1", tmp_path / "2", tolerance=1e-5)
