"""ONNX graphs with the inputs and outputs of YuNet and SCRFD, which find a drawn marker.

Its first eye is a red disc and its second a blue one, on black. They find it within 60 degrees of upright.
"""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from ganloom.faces.data.templates import template_points

_POINTS = template_points("arcface")[0]
ALONG_EYES = (_POINTS - _POINTS[0]) / (_POINTS[1] - _POINTS[0])  # 0 at the first eye, and 1 at the second
BOX = 2.6  # eye distances


def draw_markers(height, width, *eyes):
    """Each marker is its first eye and the way to the second, as x + iy. Also returns their landmarks."""
    picture, places = (
        torch.full((3, height, width), -1.0),
        torch.arange(height)[:, None] * 1j + torch.arange(width),
    )
    for first, step in eyes:
        for channel, centre in ((0, first), (2, first + step)):
            picture[channel][(places + 0.5 + 0.5j - centre).abs() < abs(step) / 4] = 1
    return picture, [torch.view_as_real(first + step * ALONG_EYES) for first, step in eyes]


class Graph:
    def __init__(self):
        self.nodes, self.constants = [], []

    def __call__(self, kind, *inputs, name=None, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype(np.float32) if array.dtype.kind == "f" else array.astype(np.int64)
                self.constants.append(numpy_helper.from_array(array, value := f"c{len(self.constants)}"))
            names.append(value)
        self.nodes.append(helper.make_node(kind, names, [name or str(len(self.nodes))], **attributes))
        return self.nodes[-1].output[0]

    def save(self, path, inputs, outputs):
        ends = (
            [
                helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
                for name, shape in end.items()
            ]
            for end in (inputs, outputs)
        )
        graph = helper.make_graph(self.nodes, "graph", *ends, self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
        return path


def _guesses(op, bright, red, blue):
    """For each stride and each cell: a score, the box's centre and side, and the landmarks, in strides."""
    ones = op("Add", op("Mul", op("Gather", bright, [0], axis=1), 0.0), 1.0)
    x, y = (op("Sub", op("CumSum", ones, axis), 0.5) for axis in (3, 2))
    discs = [op("Gather", bright, [channel], axis=1) for channel in (red, blue)]
    moments = op("Concat", *(op("Mul", disc, by) for disc in discs for by in (x, y, ones)), axis=1)
    a, b = ALONG_EYES.real.numpy(), ALONG_EYES.imag.numpy()
    to_landmarks = np.array([[1 - a, -b], [b, 1 - a], [a, b], [-b, a]]).transpose(0, 2, 1).reshape(4, 10)

    def rows(maps, width):
        return op("Reshape", op("Transpose", maps, perm=[0, 2, 3, 1]), [-1, width])

    def below(value, limit):
        return op("Sigmoid", op("Mul", op("Sub", limit, value), 200.0))

    def length(vectors):
        return op("Sqrt", op("ReduceSum", op("Mul", vectors, vectors), [1]))

    for stride in (8, 16, 32):
        cell = {"kernel_shape": [stride] * 2, "strides": [stride] * 2}
        sums = op("AveragePool", op("AveragePool", moments, **cell), kernel_shape=[7, 7], pads=[3] * 4)
        sums, centres = rows(sums, 6), rows(op("AveragePool", op("Concat", x, y, x, y, axis=1), **cell), 4)
        masses = op("Add", op("Gather", sums, [2, 2, 5, 5], axis=1), 1e-9)
        eyes = op("Sub", op("Div", op("Gather", sums, [0, 1, 3, 4], axis=1), masses), centres)
        eyes = op("Add", op("Div", eyes, float(stride)), 0.5)
        middle, step = (op("MatMul", eyes, np.kron(mix, np.eye(2))) for mix in ([[0.5], [0.5]], [[-1], [1]]))
        distance, score = op("Add", length(step), 1e-3), 0.95
        for value, limit in (
            (length(op("Sub", middle, 0.5)), 0.8),
            (distance, 3.2),
            (0.5, distance),
            (0.5, op("Div", op("Gather", step, [0], axis=1), distance)),
        ):
            score = op("Mul", below(value, limit), score)
        yield stride, score, middle, op("Mul", distance, [BOX, BOX]), op("MatMul", eyes, to_landmarks)


def write_yunet(path, size=(640, 640)):
    op, outputs = Graph(), {}
    for stride, score, middle, sides, landmarks in _guesses(op, op("Relu", op("Sub", "input", 127.5)), 2, 0):
        parts = {
            "cls": (score, 1),
            "obj": (score, 1),
            "bbox": (op("Concat", middle, op("Log", sides), axis=1), 4),
        }
        for kind, (value, width) in (parts | {"kps": (landmarks, 10)}).items():
            name = op("Reshape", value, [1, -1, width], name=f"{kind}_{stride}")
            outputs[name] = [1, size[0] * size[1] // stride**2, width]
    return op.save(path, {"input": [1, 3, *size]}, dict(sorted(outputs.items())))


def write_scrfd(path, widths=(1, 4, 10)):
    """As in det_10g.onnx: any size, numbered outputs that state their lengths at 640, two guesses a cell."""
    op, outputs = Graph(), {width: {} for width in widths}
    for stride, score, middle, sides, landmarks in _guesses(op, op("Relu", "input.1"), 0, 2):
        half = op("Mul", sides, 0.5)
        distances = op("Concat", op("Sub", half, middle), op("Add", half, middle), axis=1)
        for width, value in zip(widths, (score, distances, landmarks), strict=False):
            name = op("Reshape", op("Concat", op("Mul", value, 0.0), value, axis=1), [-1, width])
            outputs[width][name] = [2 * (640 // stride) ** 2, width]
    return op.save(
        path, {"input.1": [1, 3, "?", "?"]}, {k: v for own in outputs.values() for k, v in own.items()}
    )
