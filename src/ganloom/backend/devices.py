"""Choosing the device, and setting it up for speed."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ganloom.errors import InputError


def choose_device(name: str, local_rank: int = 0) -> torch.device:
    """The device called `name`. The processes of one machine take consecutive GPUs."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if name in ("mps", "mps:0"):
        if not torch.backends.mps.is_available():
            raise InputError("Device mps is not available on this machine. Use --device cpu.")
        return torch.device(name)
    if kind != "cuda" or not (index or "0").isdecimal():
        raise InputError(f"Unknown device {name}. Use auto, cpu, cuda, cuda:N or mps.")
    number = int(index or 0) + local_rank
    if number >= torch.cuda.device_count():
        raise InputError(
            f"Device cuda:{number} is needed, but PyTorch sees {torch.cuda.device_count()} GPUs. "
            "Use --device cpu, another GPU, or fewer --processes."
        )
    return torch.device("cuda", number)


def choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    is_ampere_or_later = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return "bfloat16" if is_ampere_or_later else "float32"


def is_bfloat16_native(device: torch.device) -> bool:
    """Of a processor. Most only emulate it, which is slower than float32."""
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def fastest_kernels(device: torch.device) -> Iterator[None]:
    """On CUDA: TF32 for float32 products, and cuDNN's search for each shape's best algorithm."""
    if device.type != "cuda":
        yield
        return
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with matmul_precision("high"):
            yield
    finally:
        torch.backends.cudnn.benchmark = before


@contextmanager
def matmul_precision(precision: str) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def prepare_for_training(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    elif platform.libc_ver()[0] == "glibc":
        # By default glibc returns freed activations to the kernel, and every step faults them in again.
        trim_threshold, mmap_threshold = -1, -3  # mallopt's parameter numbers
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 512 << 20)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu (threads: {torch.get_num_threads()})" if device.type == "cpu" else str(device)
