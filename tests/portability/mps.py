"""A stand-in for Apple's MPS on the CPU. It notes what the installed PyTorch has no MPS kernel for."""

import functools
import sys
from collections import defaultdict
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import pytest
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import ganloom
from ganloom.backend import devices, kernels
from ganloom.engine.loader import Loader

SOURCE = Path(ganloom.__file__).parent
# A tensor forgets these numbers, but moving it to either is a copy, which the recorder sees.
HOST, DEVICE = torch.device("cpu:0"), torch.device("cpu:1")
UNLISTED = (
    "native_group_norm_backward",  # torch.backends.mps registers it from Python
    "_scaled_dot_product_flash_attention_for_cpu",  # for MPS, the operator above these two chooses another
    "mkldnn_",
)


@functools.cache
def _declarations():
    text = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text("utf-8")
    entries = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {entry["func"].partition("(")[0]: entry for entry in entries}


@functools.cache
def has_kernel(operator):
    """Of a name such as `add.Tensor`. One that is not declared is generated from others."""
    entry = _declarations().get(operator, {})
    backends = {name for names in entry.get("dispatch", {}) for name in names.split(", ")}
    if any(name == "MPS" or name.startswith("Composite") for name in backends):
        return True
    return has_kernel(entry["structured_delegate"]) if "structured_delegate" in entry else not backends


def _is_on_device(tensor):
    return isinstance(tensor, torch.Tensor) and hasattr(tensor.untyped_storage(), "is_on_device")


class Recorder(TorchDispatchMode):
    """`seen` has the device's operators, and `refused` those that MPS lacks, by the code that called them."""

    def __init__(self):
        super().__init__()
        self.seen, self.refused, self.routed_nodes = set(), defaultdict(set), set()

    def on_cpu(self, function, *tensors):
        """Autograd sees no move here, so the backward pass must be known by its node."""
        result = function(*(tensor.cpu() for tensor in tensors))
        self.routed_nodes |= {result.grad_fn} - {None}
        return result.to(tensors[0].device)

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        name, target = function.name().removeprefix("aten::"), (options or {}).get("device")
        if target == HOST or not (target == DEVICE or any(map(_is_on_device, tree_leaves(arguments)))):
            return result
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor):
                tensor.untyped_storage().is_on_device = True
                if tensor.dtype in (torch.float64, torch.complex128):
                    self.refused[_caller()].add("float64")
        self.seen.add(name)
        needed = "grid_sampler_2d_backward" if name == "grid_sampler_2d" else name  # as `kernels` has it
        if not (
            has_kernel(needed)
            or name.startswith(UNLISTED)
            or torch._C._current_autograd_node() in self.routed_nodes
        ):
            self.refused[_caller()].add(name)
        return result


def _caller():
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith(str(SOURCE)):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).relative_to(SOURCE)}:{frame.f_lineno}" if frame else "the test"


def _to(tensor, *arguments, **options):
    """PyTorch would skip a move to the plain CPU, or to where another tensor is."""
    first = arguments[0] if arguments else options.get("device")
    target = first.device if isinstance(first, torch.Tensor) else first
    if str(target) in ("cpu", str(DEVICE)) and _is_on_device(tensor) != (target == DEVICE):
        tensor = torch._C.TensorBase.to(tensor, DEVICE if target == DEVICE else HOST)
    return torch._C.TensorBase.to(tensor, *arguments, **options)


@contextmanager
def imitated():
    """Within it, every device that ganloom chooses is `DEVICE`."""
    recorder, cpu, read = Recorder(), torch.device("cpu"), Loader.read

    def read_onto_device(*arguments):  # it moves nothing to a device of the type cpu
        return tree_map_only(torch.Tensor, lambda part: part.to(DEVICE), read(*arguments))

    with pytest.MonkeyPatch.context() as patch, recorder:
        patch.setattr(devices, "CPU", DEVICE)
        patch.setattr(torch.Tensor, "device", property(lambda t: DEVICE if _is_on_device(t) else cpu))
        patch.setattr(torch.Tensor, "to", _to)
        patch.setattr(torch.Tensor, "cpu", lambda tensor: tensor.to(cpu))
        patch.setattr(Loader, "read", read_onto_device)
        patch.setattr(kernels, "_lacks", lambda device, name: device == DEVICE and not has_kernel(name))
        patch.setattr(kernels, "_on_cpu", recorder.on_cpu)
        yield recorder
