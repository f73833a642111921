"""Tensors whose device type really is cuda, while their numbers stay on the CPU.

So CUDA's autocast and every branch on `device.type` run. A device's rules see each operator, and note faults.
"""

import ctypes
import functools
import sys
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

import ganloom
from tests.portability.stand_ins import computed, mapped

SOURCE = Path(ganloom.__file__).parent
DEVICE, HOST = torch.device("cuda", 0), torch.device("cpu")
ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_name": "imitated",
    "get_device_capability": (9, 0),
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "mem_get_info": (8 << 30, 8 << 30),
    "device": nullcontext(),
    **dict.fromkeys(("memory_reserved", "memory_allocated"), 0),
    **dict.fromkeys(("_lazy_init", "set_device", "synchronize", "empty_cache")),
    **dict.fromkeys(("manual_seed", "manual_seed_all", "get_rng_state", "set_rng_state")),
}


class Call(NamedTuple):
    operator: object
    name: str
    arguments: tuple
    options: dict
    tensors: list
    is_on_device: bool
    """Of its result."""


class Rules:
    """`faults` are by the line of ganloom that caused them. `seen` are the device's operators."""

    def __init__(self):
        self.faults, self.seen = defaultdict(set), set()

    def note(self, fault):
        frame = sys._getframe()
        while frame and not frame.f_code.co_filename.startswith(str(SOURCE)):
            frame = frame.f_back
        place = (
            f"{Path(frame.f_code.co_filename).relative_to(SOURCE)}:{frame.f_lineno}" if frame else "the test"
        )
        self.faults[place].add(fault)

    def inspect(self, call):
        """For each operator that reads or makes a tensor on the device."""

    def inspect_host(self, call):
        """For the others."""

    def wait(self, cause):
        """The host needs a value from the device."""


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    rules = Rules()

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __format__(self, form):
        return format(self.held, form)

    def __deepcopy__(self, memo):
        memo[id(self)] = copy = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copy).update(vars(self) | {"held": copy.held})
        return copy

    def tolist(self):
        self.rules.wait("tolist")
        return self.held.tolist()

    def numpy(self, force=False):
        if not force:
            self.rules.note("numpy() of a tensor on the device")
        return self.held.numpy()

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), options=None):
        return _dispatch(operator, arguments, options or {})


class _Everywhere(TorchDispatchMode):
    """It also sees the operators that make a tensor from nothing."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        return _dispatch(operator, arguments, options or {})


def _dispatch(operator, arguments, options):
    tensors, (name, is_in_place) = tensors_in((*arguments, *options.values())), _described(operator)
    is_given = any(isinstance(one, OnDevice) for one in tensors)
    is_on_device = is_given if options.get("device") is None else options["device"].type == "cuda"
    call = Call(operator, name, arguments, options, tensors, is_on_device)
    if not (is_given or is_on_device):
        OnDevice.rules.inspect_host(call)
        return operator(*arguments, **options)
    OnDevice.rules.seen.add(name)
    OnDevice.rules.inspect(call)
    result = computed(
        operator, name, mapped(_on_host, arguments), {key: _on_host(one) for key, one in options.items()}
    )
    if is_in_place:
        return _reshaped(options.get("out", arguments[0]))
    return (
        mapped(lambda one: OnDevice(one) if isinstance(one, torch.Tensor) else one, result)
        if is_on_device
        else result
    )


@functools.cache
def _described(operator):
    schema = operator._schema
    return schema.name.removeprefix("aten::"), schema.is_mutable and bool(
        schema.returns and schema.returns[0].alias_info
    )


def tensors_in(values):
    flat = (one for value in values for one in (value if isinstance(value, list | tuple) else [value]))
    return [one for one in flat if isinstance(one, torch.Tensor)]


def _on_host(value):
    return value.held if isinstance(value, OnDevice) else HOST if isinstance(value, torch.device) else value


def _reshaped(tensor):
    """After an operator such as `squeeze_`, the wrapper must follow, through the meta kernel."""
    if isinstance(tensor, OnDevice) and (tensor.shape, tensor.stride()) != (
        (held := tensor.held).shape,
        held.stride(),
    ):
        with torch._C._DisableTorchDispatch(), torch._C._PreserveDispatchKeyGuard():
            torch._C._set_meta_in_tls_dispatch_include(True)
            tensor.as_strided_(held.shape, held.stride(), held.storage_offset())
    return tensor


class Generator(torch.Generator):
    """A CPU's that claims to be the device's. An operator gets another object, so it is known by address."""

    on_device = {}  # noqa: RUF012 (which also keeps them, so that no address is used again)

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        if torch.device(device).type == "cuda":
            self.on_device[self._cdata] = self

    @property
    def device(self):
        return DEVICE if self._cdata in self.on_device else HOST


def _apply(module, function, recurse=True):
    """A plain tensor cannot take a wrapper as its `data`, so parameters are replaced. Shared ones stay so."""
    moved = {}

    def changed(tensor):
        if tensor is None or id(tensor) in moved:
            return tensor if tensor is None else moved[id(tensor)][1]
        with torch.no_grad():
            new = function(tensor)
        if new is not tensor and isinstance(tensor, torch.nn.Parameter):
            new = torch.nn.Parameter(new, tensor.requires_grad)
        moved[id(tensor)] = tensor, new
        return new

    for part in module.modules():
        for tensors in (part._parameters, part._buffers):
            tensors.update({name: changed(tensor) for name, tensor in tensors.items()})
    return module


@functools.cache
def _deny_having_a_context():
    """In a build with CUDA, autograd would ask the missing driver. This answers for it, in this process."""
    if not torch.version.cuda:
        return None
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
    (get_hooks := library._ZN2at6detail12getCUDAHooksEv).restype = ctypes.POINTER(ctypes.c_void_p)
    # A copy of the hooks' virtual table, with its two leading words. The fifth method is hasPrimaryContext.
    hooks, table_type = get_hooks(), ctypes.c_void_p * 82
    table = table_type.from_buffer_copy(table_type.from_address(hooks[0] - 16))
    never = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int8)(lambda hooks, index: False)
    table[2 + 4], hooks[0] = ctypes.cast(never, ctypes.c_void_p), ctypes.addressof(table) + 16
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((table, never)))  # they must outlast the interpreter's end
    return table


@contextmanager
def imitated(rules):
    """Within it, this machine has one GPU. Gives the patches, for a device's rules to add to."""
    _deny_having_a_context()
    torch._C._ensureCUDADeviceGuardSet()
    with pytest.MonkeyPatch.context() as patch, torch.autograd.set_multithreading_enabled(False):
        for name, answer in ANSWERS.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch, "Generator", Generator)
        patch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
        patch.setattr(torch.nn.Module, "_apply", _apply)
        patch.setattr(torch.optim.Optimizer, "_accelerator_graph_capture_health_check", lambda _: None, False)
        patch.setattr(torch.backends.cudnn, "enabled", False)
        patch.setattr(OnDevice, "rules", rules)
        torch._C._set_only_lift_cpu_tensors(True)  # `torch.tensor` then moves its result by an operator
        try:
            with sdpa_kernel(SDPBackend.MATH), _Everywhere():
                yield patch
        finally:
            torch._C._set_only_lift_cpu_tensors(False)
