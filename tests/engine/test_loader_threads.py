from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from ganloom.engine.loader import Loader


class ThreadCounts:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return torch.get_num_threads()


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_examples_are_read_with_one_thread_and_everyone_else_keeps_theirs(workers, request):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(2)
    loader = Loader(ThreadCounts(), 0, 0, torch.device("cpu"), workers)
    loader.read_ahead(6, 6)
    assert loader.read(0, 6).tolist() == loader.read(6, 6).tolist() == [1] * 6
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 2
