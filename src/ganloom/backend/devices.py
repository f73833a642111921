"""Choosing the device, and setting it up for speed."""

import ctypes
import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ganloom.backend.precision import matmul_precision
from ganloom.base.errors import InputError

CPU = torch.device("cpu")
INSTALLING_TORCH = "https://pytorch.org/get-started/locally/"


def choose_device(name: str, local_rank: int = 0) -> torch.device:
    """The device called `name`. The processes of one machine take consecutive GPUs."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name == "cpu":
        return CPU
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
            + (unusable_gpu() or "Use --device cpu, another GPU, or fewer --processes.")
        )
    return torch.device("cuda", number)


def unusable_gpu() -> str | None:
    """Advice, if the driver lists an NVIDIA card and PyTorch cannot use it."""
    if torch.cuda.is_available() or "CUDA_VISIBLE_DEVICES" in os.environ or not (card := _nvidia_card()):
        return None
    if torch.version.cuda is None:
        return (
            f"This machine has a GPU, {card}, but PyTorch {torch.__version__} was built without CUDA, "
            "as pip's default is on Windows. To use the GPU, uninstall torch and torchvision, "
            f"and install them as {INSTALLING_TORCH} says."
        )
    return (
        f"This machine has a GPU, {card}, but PyTorch's CUDA {torch.version.cuda} cannot use it. "
        f"Update NVIDIA's driver, or install a build for the CUDA that nvidia-smi shows: {INSTALLING_TORCH}"
    )


def _nvidia_card() -> str | None:
    if not (program := shutil.which("nvidia-smi")):
        return None
    command = [program, "--query-gpu=name", "--format=csv,noheader"]
    try:
        names = subprocess.run(command, capture_output=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return names.decode(errors="replace").partition("\n")[0].strip()


def choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    return "bfloat16" if _is_bfloat16_native(device) else "float32"


def _is_bfloat16_native(device: torch.device) -> bool:
    """Other devices only emulate it, which is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8  # Ampere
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


def prepare_for_training(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    elif platform.libc_ver()[0] == "glibc":
        # By default glibc returns freed activations to the kernel, and every step faults them in again.
        trim_threshold, mmap_threshold = -1, -3  # mallopt's parameter numbers
        libc = ctypes.CDLL(None)
        for megabytes in (32, 64):  # before 2.35, glibc refuses the second
            libc.mallopt(mmap_threshold, megabytes << 20)
        libc.mallopt(trim_threshold, 512 << 20)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu (threads: {torch.get_num_threads()})" if device.type == "cpu" else str(device)
