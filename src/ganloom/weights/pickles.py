"""Reads other programs' PyTorch files without running them.

A pickle can only act through the names it imports. Here each name leads to a function of this
module, or to an inert record, or to a refusal; the named module itself is never imported.
"""

import io
import pickle
import pickletools
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.media import limits

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
}
_ALWAYS_INERT = (
    "argparse.Namespace",
    "torch.device",
    "torch.Size",
    "builtins.set",
    "__builtin__.set",
    "torch.nn.backends.thnn._get_thnn_function_backend",
    # Trainers keep random states and histories as arrays, but no weights.
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.random.*",
    "__builtin__.bytes",  # an empty array's content
    "numpy.core.multiarray._reconstruct",
    "numpy.core.numeric._frombuffer",
)


class Inert:
    """Stands in for an object: it keeps the constructor's arguments and the state, and does nothing."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Where it stands in for a dict, the items are dropped."""


class _Table(dict[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        """Attributes are dropped, since one could hide a method such as `items`."""


class _Refused(pickle.UnpicklingError):
    pass


@dataclass
class _Storage:
    values: Tensor  # flat; in the legacy format it is filled after the tensors that view it are made


def read_pickle(path: Path, inert: Collection[str] = ()) -> Any:
    """The content of a `torch.save` file or a plain pickle. Classes that match `inert` become `Inert`."""
    try:
        with path.open("rb") as file:
            return _read(file, inert)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except _Refused as error:
        raise InputError(
            f"{path} needs {error}, which ganloom will not run. Save its weights as a plain state dict."
        ) from None
    except Exception as error:  # a broken pickle can fail in any way
        raise InputError(
            f"{path} is damaged or is not a PyTorch file ({error}). Check the path, or fetch it again."
        ) from None


def module_weights(state: Mapping[str, Any], prefix: str = "") -> dict[str, Tensor]:
    """The state dict of a pickled module, from its `Inert.state`."""
    own = {**state["_parameters"], **state["_buffers"]}
    weights = {prefix + name: value for name, value in own.items() if value is not None}
    for name, child in state["_modules"].items():
        if child is not None:
            weights |= module_weights(child.state or child.arguments[0]["state"], f"{prefix}{name}.")
    return weights


def unwrapped(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Without the name parts that DataParallel and torch.compile add."""
    names: dict[str, str] = {}
    for name in weights:
        plain = ".".join(part for part in name.split(".") if part not in ("module", "_orig_mod"))
        if names.setdefault(plain, name) != name:
            raise InputError(f"The weights hold both {names[plain]} and {name}. Save one network's alone.")
    return {plain: weights[name] for plain, name in names.items()}


def _view(storage: _Storage, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: Any) -> Tensor:
    tensor = storage.values.as_strided(
        size, stride, offset + storage.values.storage_offset()
    )  # checks its bounds
    if limits.expands_too_far(tensor.numel() * tensor.itemsize, storage.values.nbytes):  # by strides of 0
        raise ValueError("a tensor is far larger than its values")
    return tensor


def _read(file: IO[bytes], inert: Collection[str]) -> Any:
    is_zip = file.read(4) == b"PK\x03\x04"
    file_size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if is_zip:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.WEIGHTS_EXPANSION * file_size:
                raise ValueError(f"it expands more than {limits.WEIGHTS_EXPANSION} times")
            index = next(name for name in archive.namelist() if name.endswith("data.pkl"))

            def member(name: str) -> bytes:
                with archive.open(
                    name
                ) as packed:  # unbounded, one that understates its size is inflated whole
                    return packed.read(archive.getinfo(name).file_size)

            def stored(key: str, dtype: torch.dtype, count: int) -> Tensor:
                content = bytearray(member(f"{index.removesuffix('.pkl')}/{key}"))
                return torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)

            return _Unpickler(io.BytesIO(member(index)), inert, stored).load()

    room = file_size

    def unfilled(key: str, dtype: torch.dtype, count: int) -> Tensor:
        nonlocal room
        room -= count * dtype.itemsize
        if room < 0:
            raise ValueError("its tensors are larger than the file")
        return torch.zeros(count, dtype=dtype)

    def next_pickle() -> tuple[Any, dict[str, _Storage]]:
        unpickler = _Unpickler(file, inert, unfilled)
        return unpickler.load(), unpickler.storages

    first, storages = next_pickle()
    if not (isinstance(first, int) and first == _LEGACY_MAGIC):
        if storages:
            raise ValueError("its tensors have no values")
        return first
    # Before PyTorch 1.6: a version, the machine's type sizes, the object, its storages' keys, their bytes.
    _, _, (content, storages), (keys, _) = (next_pickle() for _ in range(4))
    if storages.keys() - set(keys):
        raise ValueError("some of its tensors have no values")
    for key in keys:
        target = storages[key].values.view(torch.uint8).numpy()
        file.read(8)  # the element count again
        target[:] = np.frombuffer(file.read(len(target)), np.uint8, count=len(target))
    return content


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, file: IO[bytes], inert: Collection[str], read: Callable[[str, torch.dtype, int], Tensor]
    ) -> None:
        start = file.tell()
        # pickle sets memory aside for every slot up to the one named, and one wrong byte names billions.
        for count, (opcode, slot, _) in enumerate(pickletools.genops(file), 1):
            if opcode.name.endswith("PUT") and isinstance(slot, int) and slot > count + (1 << 20):
                raise ValueError("it names more objects than it holds")
        file.seek(start)
        super().__init__(file, encoding="latin1")
        self.inert, self.read = inert, read
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        # Each function and class is made anew, so a pickle that alters one alters nothing else.
        qualified = f"{module}.{name}".replace("numpy._core", "numpy.core")
        if qualified in _STORAGE_TYPES:
            return qualified
        if any(fnmatchcase(qualified, known) for known in (*self.inert, *_ALWAYS_INERT)):
            return type(name, (Inert,), {})
        if qualified in ("collections.OrderedDict", "dnnlib.util.EasyDict"):
            return type(name, (_Table,), {})
        functions: dict[str, Callable[..., Any]] = {
            "torch._utils._rebuild_tensor": lambda *arguments: _view(*arguments),
            "torch._utils._rebuild_tensor_v2": lambda *arguments: _view(*arguments),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
            "torch.nn.parameter.Parameter": lambda tensor, *_: tensor,
            "torch.storage._load_from_bytes": lambda content: _read(io.BytesIO(content), ()),
            "_codecs.encode": lambda text, _: str.encode(text, "latin1"),
            "numpy.core.multiarray.scalar": lambda dtype, content: np.frombuffer(
                content, str(dtype.arguments[0])
            ).item(),
        }
        if qualified not in functions:
            raise _Refused(qualified)
        return functions[qualified]

    def persistent_load(self, identity: Any) -> Any:
        if identity[0] == "module":  # the legacy format keeps a class's source beside it; it is ignored
            return identity[1]
        _, storage_type, key, _, count = identity[:5]
        if key not in self.storages:
            self.storages[key] = _Storage(self.read(key, _STORAGE_TYPES[storage_type], count))
        if len(identity) > 5 and identity[5]:  # before PyTorch 1.0, a storage could be part of another
            _, offset, length = identity[5]
            return _Storage(self.storages[key].values.narrow(0, offset, length))
        return self.storages[key]
