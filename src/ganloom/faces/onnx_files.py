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
    tensors = (part for part in _parts(model) if isinstance(part, onnx.TensorProto))
    if any(tensor.data_location or tensor.external_data for tensor in tensors):
        raise InputError("it keeps weights in other files, which ganloom does not open; save it as one file")
    return model


def with_blank_notes(content: bytes) -> bytes:
    """Exporters note stack traces and paths in a graph. Blanks keep the size that a run has stored."""
    model, has_notes = parsed(content), False
    for part in (part for graph in (model.graph, *model.functions) for part in _parts(graph)):
        field = "value" if isinstance(part, onnx.StringStringEntryProto) else "doc_string"
        if note := getattr(part, field, None):
            setattr(part, field, " " * len(note.encode() if isinstance(note, str) else note))
            has_notes = True
    return model.SerializeToString() if has_notes else content


def _parts(message: Message) -> Iterator[Message]:
    """Itself and all within it: attributes, sub-graphs and functions too."""
    yield message
    for field in message.DESCRIPTOR.fields:  # ListFields() would copy each tensor's bytes
        if field.message_type:
            value = getattr(message, field.name)
            if not isinstance(value, Message):
                for part in value:
                    yield from _parts(part)
            elif message.HasField(field.name):
                yield from _parts(value)
