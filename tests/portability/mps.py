"""What Apple's MPS lacks in the installed PyTorch, or is known to get wrong."""

import functools
from contextlib import contextmanager
from importlib.resources import files

import torch
import yaml

from ganloom.backend import kernels
from tests.portability import imitation

UNLISTED = (
    "native_group_norm_backward",  # torch.backends.mps registers it from Python
    "_thnn_fused_lstm_cell",  # which the operator above it chooses only for CUDA
)
WRONG_WITH_CHANNELS_LAST = (
    "avg_pool2d_backward",
    "_adaptive_avg_pool2d_backward",
    "native_batch_norm_backward",
)


@functools.cache
def _declarations():
    text = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text("utf-8")
    entries = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {entry["func"].partition("(")[0]: entry for entry in entries}


def has_kernel(operator):
    """Of a name such as `add.Tensor`. One that is not declared is generated from others."""
    entry = _declarations().get(operator, {})
    backends = {name for names in entry.get("dispatch", {}) for name in names.split(", ")}
    if any(name == "MPS" or name.startswith("Composite") for name in backends):
        return True
    return has_kernel(entry["structured_delegate"]) if "structured_delegate" in entry else not backends


class MPS(imitation.Rules):
    def inspect(self, call):
        operator, _, arguments, options, tensors, is_on_device = call
        name = operator.name().removeprefix("aten::")
        made = options.get("dtype") or (arguments[0].dtype if name == "_to_copy" else None)
        if is_on_device and made in (torch.float64, torch.complex128):
            self.note("float64")
        needed = "grid_sampler_2d_backward" if name == "grid_sampler_2d" else name  # as `kernels` has it
        if not (has_kernel(needed) or name.startswith(UNLISTED)):
            self.note(name)
        if name in WRONG_WITH_CHANNELS_LAST and not all(one.is_contiguous() for one in tensors):
            self.note(f"{name} on a tensor that is not contiguous")


@contextmanager
def imitated():
    """The device still calls itself cuda, since PyTorch can imitate no other. `kernels` takes it for MPS."""
    with imitation.imitated(rules := MPS()) as patch:
        patch.setattr(kernels, "_is_mps", lambda device: device.type == "cuda")
        patch.setattr(kernels, "_has_mps_kernel", has_kernel)
        yield rules
