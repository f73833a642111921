"""Parsing an ONNX file, for detectors and encoders alike."""

from collections.abc import Iterator

import onnx
from google.protobuf.message import DecodeError, Message

from ganloom.base.errors import InputError


def parsed(content: bytes) -> onnx.ModelProto:
    """A model that refers to no other file. Only such a one may reach onnxruntime or the converter."""
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        raise InputError("it is cut short or damaged, or is no ONNX file") from None
    if any(tensor.data_location or tensor.external_data for tensor in _tensors(model)):
        raise InputError("it keeps weights in other files, which ganloom does not open; save it as one file")
    return model


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Wherever they are: in attributes, sub-graphs and functions too."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)
