"""What an NVIDIA card would refuse or get wrong, and what would make a training step wait for it."""

from contextlib import contextmanager

import torch
from torch._prims_common import suggest_memory_format

from ganloom.engine.graphs import Graphs
from ganloom.engine.step import StageRunner
from tests.portability import imitation
from tests.portability.imitation import Generator, OnDevice

INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "equal", "bincount")
WAITING += ("_linalg_check_errors", "_linalg_svd", "_linalg_eigh", "linalg_lstsq", "masked_scatter")
ONLY_FLOATS = (
    "mm",
    "bmm",
    "addmm",
    "baddbmm",
    "mv",
    "dot",
    "convolution",
    "avg_pool2d",
    "max_pool2d_with_indices",
)
TAKING_SCALARS = ("_foreach", "_fused", "fill_", "masked_fill", "where", "floor_divide")  # from the host


class CUDA(imitation.Rules):
    is_in_step = False

    def wait(self, cause):
        if self.is_in_step:
            self.note(f"the step waits for {cause}")

    def inspect_host(self, call):
        self._inspect_generator(call.options.get("generator"), is_on_device=False)

    def inspect(self, call):
        operator, name, arguments, options, tensors, is_on_device = call
        self._inspect_generator(options.get("generator"), is_on_device)
        if name in ("_to_copy", "copy_"):
            source = arguments[0] if name == "_to_copy" else arguments[1]
            ends_on_device = is_on_device if name == "_to_copy" else isinstance(arguments[0], OnDevice)
            is_blocking = not (options.get("non_blocking") or any(arguments[2:]))
            if (
                isinstance(source, torch.Tensor)
                and isinstance(source, OnDevice) != ends_on_device
                and is_blocking
            ):
                self.wait("a copy")
        elif name in INDEXING:
            self._inspect_indexing(*arguments[:3])
        elif on_host := [one for one in tensors if not isinstance(one, OnDevice)]:
            self._inspect_mixing(operator, name, arguments[0], on_host, len(on_host) < len(tensors))
        if name in WAITING or (name == "repeat_interleave" and options.get("output_size") is None):
            self.wait(name)
        if tensors:
            self._inspect_kernel(name, tensors, arguments)

    def _inspect_generator(self, generator, is_on_device):
        if generator is not None and (generator._cdata in Generator.on_device) != is_on_device:
            self.note("a generator of another device")

    def _inspect_indexing(self, tensor, indices, values=None):
        if not isinstance(tensor, OnDevice) or (
            values is not None and values.ndim and not isinstance(values, OnDevice)
        ):
            self.note("mixed devices in indexing")
        if any(
            one is not None and (not isinstance(one, OnDevice) or one.dtype == torch.bool) for one in indices
        ):
            self.wait("indices that are booleans or on the host")

    def _inspect_mixing(self, operator, name, first, on_host, has_both):
        if has_both and name != "_foreach_copy_" and not name.endswith("_like"):
            takes_scalars = torch.Tag.pointwise in operator.tags or name.startswith(TAKING_SCALARS)
            writes_to_host = operator._schema.is_mutable and any(first is one for one in on_host)
            if writes_to_host or not takes_scalars or any(one.ndim for one in on_host):
                self.note(f"mixed devices in {name}")

    def _inspect_kernel(self, name, tensors, arguments):
        dtype = tensors[0].dtype
        if (name in ONLY_FLOATS and not dtype.is_floating_point) or (
            name.startswith("_fft") and dtype.itemsize == 2
        ):
            self.note(f"{name} in {dtype}")
        if name in ONLY_FLOATS and len({one.dtype for one in tensors}) > 1:
            self.note(f"mixed types in {name}")
        if name.startswith("_fused_adam") and any(
            len(set(map(_layout, own))) > 1 for own in zip(*arguments[:4], strict=True)
        ):
            self.note("fused Adam on tensors of different layouts")
        if (
            name == "avg_pool2d_backward"
            and any(arguments[4])
            and suggest_memory_format(tensors[1].held) == torch.channels_last
        ):
            self.note("padded pooling with channels last, whose gradient is wrong before PyTorch 2.14")


def _layout(tensor):
    return tensor.dtype, *(
        stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1
    )


@contextmanager
def imitated():
    """A "graph" calls its function again, on the tensors that a real one would read."""
    rules, step = CUDA(), StageRunner.step

    def watched(runner, progress, *arguments):
        rules.is_in_step = runner.device.type == "cuda" and hasattr(runner, "has_filled_caches")
        try:
            return step(runner, progress, *arguments)
        finally:
            rules.is_in_step, runner.has_filled_caches = False, True

    with imitation.imitated(rules) as patch:
        patch.setattr(StageRunner, "step", watched)
        patch.setattr(Graphs, "_capture", lambda graphs, function: lambda: function(graphs.inputs))
        patch.setattr(torch.cuda, "get_sync_debug_mode", lambda: 0)
        patch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: None)
        yield rules
