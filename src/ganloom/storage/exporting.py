"""A model as an ONNX or torch.export file with a free batch size, checked against the model itself."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ganloom.backend.precision import matmul_precision, readable_cudnn_flags
from ganloom.backend.randomness import preserved_random_state, reseed
from ganloom.base.errors import InputError, RunFailed
from ganloom.base.files import require_new, write_atomically
from ganloom.base.version import FORMAT_VERSION, VERSION
from ganloom.media.marking import source_type
from ganloom.storage.model import Model

TOLERANCE = 0.008  # one step of an 8-bit picture
TRACED_BATCH, CHECKED_BATCHES = 2, (1, 3)
ONNX_IR_VERSION, ONNX_OPSET = 9, 18  # which ONNX Runtime opens from 1.17 on
Runtime = Callable[[dict[str, Tensor]], Sequence[Tensor]]


class _Graph(nn.Module):
    def __init__(self, model: Model, names: Iterable[str]) -> None:
        super().__init__()
        self.model = model

        def forward(**inputs: Tensor) -> tuple[Tensor, ...]:
            return tuple(self.model.forward_for_export(**inputs).values())

        # Releases of torch.export disagree on how to give the shapes of **inputs, so each is named.
        parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        forward.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        self.forward = forward


def export_model(model: Model, out: Path) -> dict[str, Any]:
    out = out / "model.onnx" if out.is_dir() else out
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise InputError(f"Cannot write {out}: end its name with .onnx or .pt2.")
    if suffix == ".onnx" and not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError(f"Writing {out} needs ONNX. Install ganloom with the extra [onnx], or write a .pt2.")
    require_new([out])
    with (
        torch.no_grad(),
        preserved_random_state(model.device),
        _quiet(),
        matmul_precision("highest"),
        readable_cudnn_flags(),
    ):
        reseed(model.device, "export")
        inputs = model.inputs_for_export(TRACED_BATCH)
        outputs = model.forward_for_export(**inputs)  # first, so that caches hold real tensors
        batch = torch.export.Dim("batch")
        program = torch.export.export(
            _Graph(model, inputs).eval(), (), inputs, dynamic_shapes={name: {0: batch} for name in inputs}
        )
        program.example_inputs = None  # a .pt2 would pickle them, and the guards made of them break ONNX
        notes = {"format_version": FORMAT_VERSION, "ganloom": VERSION, "digital_source_type": source_type()}
        content, run = (
            _as_onnx(program, list(inputs), list(outputs), notes)
            if suffix == ".onnx"
            else _as_pt2(program, notes)
        )
        difference = max(_difference(model, run, count) for count in CHECKED_BATCHES)
    if not difference <= TOLERANCE:
        raise RunFailed(
            f"The exported model differs from PyTorch's by {difference:.3g}, so {out} was not written."
        )
    write_atomically(out, content)
    return {
        "file": out,
        "inputs": _shapes(inputs),
        "outputs": _shapes(outputs),
        "largest_difference": difference,
    }


def _as_onnx(
    program: Any, inputs: list[str], outputs: list[str], notes: dict[str, Any]
) -> tuple[bytes, Runtime]:
    import onnxruntime

    converted = torch.onnx.export(
        program, input_names=inputs, output_names=outputs, opset_version=ONNX_OPSET, verbose=False
    )
    assert converted is not None
    converted.model.ir_version = ONNX_IR_VERSION
    converted.model.metadata_props.update({name: str(value) for name, value in notes.items()})
    for value in (*converted.model.graph.inputs, *converted.model.graph.outputs):
        if value.shape is not None:
            value.shape = type(value.shape)(["batch", *value.shape[1:]])
    # The exporter's notes hold stack traces, with this machine's paths, and IR version 9 has no room for any.
    graphs: list[Any] = [*converted.model.graphs(), *converted.model.functions.values()]
    for graph in graphs:
        values = (value for node in graph.all_nodes() for value in (*node.inputs, *node.outputs) if value)
        for part in (graph, *graph.inputs, *graph.all_nodes(), *values):
            part.metadata_props.clear()
    content = converted.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])

    def run(given: dict[str, Tensor]) -> list[Tensor]:
        return list(map(torch.from_numpy, session.run(None, {n: v.numpy() for n, v in given.items()})))

    return content, run


def _as_pt2(program: Any, notes: dict[str, Any]) -> tuple[bytes, Runtime]:
    for module in program.graph_module.modules():  # a block such as autocast's is a graph of its own
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            # The other notes say where the node came from, with this machine's paths and modules.
            node.meta = {key: node.meta[key] for key in ("val", "unbacked_bindings") if key in node.meta}
    file = io.BytesIO()
    torch.export.save(program, file, extra_files={"ganloom.json": json.dumps(notes)})
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    return file.getvalue(), lambda given: loaded(**given)


def _difference(model: Model, run: Runtime, count: int) -> float:
    inputs = model.inputs_for_export(count)
    pairs = zip(model.forward_for_export(**inputs).values(), run(inputs), strict=True)
    return max(float((ours - theirs).abs().nan_to_num(float("inf")).max()) for ours, theirs in pairs)


def _shapes(tensors: dict[str, Tensor]) -> dict[str, str]:
    return {
        name: f"{str(value.dtype)[6:]} ({', '.join(['batch', *map(str, value.shape[1:])])})"
        for name, value in tensors.items()
    }


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of their own internals, and the result is checked anyway."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
