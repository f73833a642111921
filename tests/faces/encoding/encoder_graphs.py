"""Small ONNX graphs with the inputs, outputs and kinds of layer that published encoders have."""

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper

LENGTH = 8
_random = np.random.default_rng(0)
_SHAPES = {"conv": (4, 3, 8, 8), "slope": (4, 1, 1), "fc": (LENGTH, 196), "bias": (LENGTH,)}
WEIGHTS = {name: _random.normal(0, 0.1, shape).astype("f") for name, shape in _SHAPES.items()}
WEIGHTS |= {name: _random.uniform(0.5, 1, 4).astype("f") for name in ("gamma", "beta", "mean", "var")}


def expected(pixels):
    """What each graph gives for pixels that are normalised already."""
    w = {name: torch.from_numpy(value) for name, value in WEIGHTS.items()}
    maps = F.batch_norm(F.conv2d(pixels, w["conv"], stride=16), w["mean"], w["var"], w["gamma"], w["beta"])
    return F.linear(F.prelu(maps, w["slope"].flatten()).flatten(1), w["fc"], w["bias"])


def value(name, shape):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def model_of(nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(nodes, "graph", inputs, outputs, weights)
    return helper.make_model(graph, ir_version=6, opset_imports=[helper.make_opsetid("", 11)])


def encoder_graph(kind):
    """insightface has a free batch. sface has a batch of 1, normalises, and lists its weights as inputs.
    reshaped has a batch of 1 built into a layer."""
    node, weights, is_sface = helper.make_node, dict(WEIGHTS), kind == "sface"
    first = [node("Sub", ["data", "middle"], ["a"]), node("Mul", ["a", "scale"], ["b"])] if is_sface else []
    weights |= {"middle": np.float32([127.5]), "scale": np.float32([1 / 128])} if is_sface else {}
    weights |= {"shape": np.int64([1, -1])} if kind == "reshaped" else {}
    nodes = [
        *first,
        node("Conv", ["b" if is_sface else "data", "conv"], ["c"], kernel_shape=[8, 8], strides=[16, 16]),
        node("Identity", ["gamma"], ["again"]),
        node("BatchNormalization", ["c", "again", "beta", "mean", "var"], ["d"]),
        node("PRelu", ["d", "slope"], ["e"]),
        node("Dropout", ["e"], ["f"], ratio=0.4),
        node("Reshape", ["f", "shape"], ["g"]) if kind == "reshaped" else node("Flatten", ["f"], ["g"]),
        node("Gemm", ["g", "fc", "bias"], ["fc1"], transB=1),
    ]
    inputs = [value("data", ["None" if kind == "insightface" else 1, 3, 112, 112])]
    inputs += [value(name, array.shape) for name, array in weights.items() if is_sface]
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    return model_of(nodes, inputs, [value("fc1", [1, LENGTH])], tensors)


def blind_yunet():
    """It has YuNet's inputs and outputs, and finds nothing."""
    widths, nodes, outputs = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}, [], []
    for name, width in widths.items():
        for stride in (8, 16, 32):
            zeros = numpy_helper.from_array(np.zeros((1, (640 // stride) ** 2, width), "f"))
            nodes.append(helper.make_node("Constant", [], [f"{name}_{stride}"], value=zeros))
            outputs.append(value(f"{name}_{stride}", list(zeros.dims)))
    return model_of(nodes, [value("input", [1, 3, 640, 640])], outputs)


def written(path, model):
    path.write_bytes(model.SerializeToString())
    return path
