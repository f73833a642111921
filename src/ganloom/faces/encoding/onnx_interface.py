"""What an ONNX file holds, told from its graph: an identity encoder and its pixels, or something else."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ganloom.base.errors import InputError

SIDE = 112
_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.truediv}


@dataclass(frozen=True)
class Interface:
    input: str
    takes_bytes: bool  # RGB in 0..255, where the graph normalises it. Otherwise RGB in −1..1.
    takes_batches: bool


def interface_of(model: onnx.ModelProto) -> Interface:
    """Refuses, by name where it can, what is not like InsightFace's recognisers and SFace."""
    graph, constants = model.graph, constants_of(model.graph)
    inputs = [value for value in graph.input if value.name not in constants]
    shapes = [_shape(value) for value in inputs]
    if sorted(map(len, shapes)) == [2, 4]:
        raise InputError("it takes a face and a vector, so it is a face swapper such as inswapper")
    if len(inputs) == 1 and len(graph.output) >= 3:
        raise InputError(
            f"with {len(graph.output)} outputs it is a face detector such as YuNet or SCRFD, for --detector"
        )
    if any("res_layer" in part.name for part in (*graph.initializer, *graph.node)) or (
        [_shape(value)[1:] for value in graph.output][1:] == [[1]]  # the vector's norm
    ):
        raise InputError("it is AdaFace, or a network of its layout")
    if len(inputs) != 1 or shapes[0][1:] != [3, SIDE, SIDE] or shapes[0][0] not in (0, 1):
        raise InputError(f"it takes {shapes}, where an ONNX encoder takes [batch, 3, {SIDE}, {SIDE}]")
    if inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise InputError("it does not take float32 pixels")
    if len(graph.output) != 1:
        raise InputError(f"it has {len(graph.output)} outputs, where an encoder has one")
    return Interface(inputs[0].name, _normalises(graph, inputs[0].name, constants), shapes[0][0] == 0)


def constants_of(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    nodes = (node for node in graph.node if node.op_type == "Constant")
    inline = {node.output[0]: part.t for node in nodes for part in node.attribute if part.name == "value"}
    return {tensor.name: tensor for tensor in graph.initializer} | inline


def _normalises(graph: onnx.GraphProto, name: str, constants: dict[str, onnx.TensorProto]) -> bool:
    """By what its first nodes make of white."""
    white: Any = np.float32(255)
    changes = 0
    for node in graph.node:
        if name not in node.input:
            continue
        if node.op_type in _ARITHMETIC and set(node.input) - constants.keys() == {name}:
            operands = (white if n == name else numpy_helper.to_array(constants[n]) for n in node.input)
            white, changes = _ARITHMETIC[node.op_type](*operands), changes + 1
        elif node.op_type not in ("Identity", "Cast"):
            break
        name = node.output[0]
    if changes and not np.abs(white).max() < 4:
        raise InputError("it prepares its pixels in a way that is neither InsightFace's nor SFace's")
    return changes > 0


def _shape(value: onnx.ValueInfoProto) -> list[int]:
    """A free size is 0."""
    return [max(0, size.dim_value) for size in value.type.tensor_type.shape.dim]
