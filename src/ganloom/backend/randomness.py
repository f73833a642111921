"""Random numbers as a function of where they are needed, so there is no random state to save."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch

CPU = torch.device("cpu")


def derive_seed(*key: int | str) -> int:
    digest = hashlib.blake2b("/".join(map(str, key)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def generator_for(*key: int | str, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(derive_seed(*key))


def reseed(device: torch.device, *key: int | str) -> None:
    """Seed torch's global generators on the CPU and on `device`; cheap enough for every microbatch."""
    seed = derive_seed(*key)
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def preserved_random_state(device: torch.device = CPU) -> Iterator[None]:
    """Leave the caller's global generators as they were."""
    if device.type == "cpu":
        fork = torch.random.fork_rng(devices=[])
    else:
        fork = torch.random.fork_rng(devices=[device], device_type=device.type)
    with fork:
        yield


@contextmanager
def seeded(*key: int | str) -> Iterator[None]:
    """For work on the CPU that draws from the global generator, such as building a network."""
    with preserved_random_state():
        reseed(CPU, *key)
        yield
