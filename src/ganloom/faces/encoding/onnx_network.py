"""An ONNX identity encoder as a module: converted to PyTorch for gradients, or run by onnxruntime."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from ganloom.backend.randomness import preserved_random_state
from ganloom.base.errors import InputError, is_out_of_memory
from ganloom.faces.encoding.onnx_interface import SIDE, constants_of, interface_of
from ganloom.faces.onnx_files import parsed

TOLERANCE = 1e-3  # of a vector's length
_UNRUNNABLE, _UNCONVERTIBLE = "onnxruntime cannot run it", "it cannot be converted to PyTorch for training"


class Runtime:
    """Faces in −1..1 to vectors, on the CPU and without gradients."""

    def __init__(self, content: bytes) -> None:
        self.interface = interface_of(parsed(content))
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # published files declare a batch of 1 for their output, and it warns
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")  # which is what was checked
        with _failing_as(_UNRUNNABLE):
            self.session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
            vectors = self(_trial_faces())
        if vectors.ndim != 2 or len(vectors) != len(_trial_faces()) or not vectors.isfinite().all():
            raise InputError(
                f"it gives {list(vectors.shape[1:])} for a face, and no vector of finite numbers"
            )
        self.trial_vectors = vectors

    def __call__(self, faces: Tensor) -> Tensor:
        pixels = _pixels(faces.detach().float().cpu().contiguous(), self.interface.takes_bytes)
        parts = [pixels] if self.interface.takes_batches else pixels.split(1)
        outputs = (self.session.run(None, {self.interface.input: part.numpy()})[0] for part in parts)
        return torch.cat(list(map(torch.from_numpy, outputs))).float()

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class OnnxNetwork(nn.Module):
    """Its whole state is the file's bytes, so what is stored does not depend on the converter's version."""

    file: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("file", torch.zeros(size, dtype=torch.uint8))
        self.needs_gradients, self.takes_bytes = True, False
        self.converted: nn.Module | None = None
        self.runtime: Runtime | None = None
        self.opened: int | None = None  # the checksum of the bytes that those two were made from
        self.register_load_state_dict_post_hook(OnnxNetwork._open)

    def forward(self, faces: Tensor) -> Tensor:
        if self.runtime:
            return self.runtime(faces).to(faces.device)
        if torch.compiler.is_exporting():
            with _failing_as("The model cannot be exported, since its ONNX encoder cannot be traced", "."):
                return self._run_converted(faces)
        if torch.compiler.is_dynamo_compiling():  # the converter walks protobuf objects
            return torch.compiler.disable(self._run_converted)(faces)
        return self._run_converted(faces)

    def train(self, mode: bool = True) -> Self:
        """It is always frozen."""
        return super().train(False)

    def _run_converted(self, faces: Tensor) -> Tensor:
        assert self.converted is not None, "its state has not been loaded"
        return self.converted(_pixels(faces, self.takes_bytes))

    def _open(self, _: object) -> None:
        content = self.file.cpu().numpy().tobytes()
        if (checksum := zlib.crc32(content)) == self.opened:
            return
        runtime = Runtime(content)
        self.takes_bytes = runtime.interface.takes_bytes
        if self.needs_gradients:
            self.converted = _converted(parsed(content), runtime).to(self.file.device)
        else:
            self.runtime = runtime
        self.opened = checksum


def _converted(model: onnx.ModelProto, runtime: Runtime) -> nn.Module:
    """Checked against onnxruntime, on a batch."""
    from onnx2pytorch import ConvertModel

    with _failing_as(_UNCONVERTIBLE), preserved_random_state(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _simplify(model.graph)
        _free_the_batch(model.graph)
        network = ConvertModel(model).eval()
        _keep_weights_once(network)
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            vectors = network(_pixels(_trial_faces(), runtime.interface.takes_bytes))
    wanted = runtime.trial_vectors
    if vectors.shape != wanted.shape or not (vectors - wanted).norm() <= TOLERANCE * wanted.norm():
        raise InputError(f"{_UNCONVERTIBLE} (its vectors then differ from onnxruntime's)")
    return network


def _simplify(graph: onnx.GraphProto) -> None:
    """Undo two habits of PyTorch's exporters that the converter cannot follow."""
    weights = {tensor.name: tensor.name for tensor in graph.initializer}
    for node in list(graph.node):
        node.input[:] = [weights.get(name, name) for name in node.input]
        if node.op_type == "Identity" and node.input[0] in weights:  # equal weights are stored once
            weights[node.output[0]] = node.input[0]
            graph.node.remove(node)
        for attribute in [part for part in node.attribute if part.name == "training_mode" and not part.i]:
            node.attribute.remove(attribute)


def _free_the_batch(graph: onnx.GraphProto) -> None:
    """Exporters write a flattening as a reshaping to two fixed sizes, of which the first may be 1."""
    constants = constants_of(graph)
    for node in graph.node:
        is_fixed = node.op_type == "Reshape" and node.input[-1] in constants
        if is_fixed and numpy_helper.to_array(constants[node.input[-1]]).size == 2:
            node.CopyFrom(onnx.helper.make_node("Flatten", node.input[:1], list(node.output), node.name))


def _keep_weights_once(network: Any) -> None:
    """As buffers outside the state dict. The converter also holds them in its graph, and by their names."""
    from onnx2pytorch.convert.operations import get_buffer_name

    graph = network.onnx_model.graph
    has_own = {out: any(True for _ in getattr(network, n).parameters()) for out, n in network.mapping.items()}
    looked_up = {name for node in graph.node if not has_own[node.output[0]] for name in node.input}
    for name in {tensor.name for tensor in graph.initializer} - looked_up:
        delattr(network, get_buffer_name(name))
    network.onnx_model = onnx.ModelProto(graph=onnx.GraphProto(node=graph.node))
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._NormBase):
            module.track_running_stats = False  # or loading adds its counter. It still uses its statistics.
        for name, tensor in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
            delattr(module, name)
            module.register_buffer(name, tensor.detach(), persistent=False)


def _pixels(faces: Tensor, as_bytes: bool) -> Tensor:
    return (faces.float() + 1) * 127.5 if as_bytes else faces


def _trial_faces() -> Tensor:
    return torch.rand(2, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0)) * 2 - 1


@contextmanager
def _failing_as(problem: str, end: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # neither library has a base type for its errors
        if is_out_of_memory(error):
            raise
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        raise InputError(f"{problem} ({cause[:200]}){end}") from None
