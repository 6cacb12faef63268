"""Parsing a model's file without its large initializers' data, of which protobuf would hold two copies."""

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from onnx import GraphProto, ModelProto, TensorProto

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
"""By wire type."""
_GRAPH = ModelProto.GRAPH_FIELD_NUMBER << 3 | _DELIMITED
_INITIALIZER = GraphProto.INITIALIZER_FIELD_NUMBER << 3 | _DELIMITED
_RAW_DATA = TensorProto.RAW_DATA_FIELD_NUMBER << 3 | _DELIMITED


class Extent(NamedTuple):
    """Bytes of a file."""

    offset: int
    length: int

    @property
    def end(self) -> int:
        return self.offset + self.length


class _Field(NamedTuple):
    tag: int
    whole: Extent
    payload: Extent


class _UnexpectedError(Exception):
    """Only protobuf can say what these bytes mean, or what is wrong with them."""


def parse_hollow(file: BinaryIO, large: int) -> tuple[ModelProto, dict[int, Extent]]:
    """The model, and by position, where the raw data lies that its initializers of `large` bytes or more lack."""
    whole = Extent(0, file.seek(0, io.SEEK_END))
    parser = _Parser(file, large)
    try:
        return parser.model(whole), parser.left_out
    except _UnexpectedError:
        return ModelProto.FromString(parser.read(whole)), {}


class _Parser:
    """A message is its fields merged in order, so protobuf can be given them one at a time."""

    def __init__(self, file: BinaryIO, large: int) -> None:
        self._file = file
        self._large = large
        self.left_out: dict[int, Extent] = {}

    def model(self, extent: Extent) -> ModelProto:
        model = ModelProto()
        for field in self._fields(extent):
            if field.tag == _GRAPH and field.payload.length >= self._large:
                self._merge_graph(model.graph, field.payload)
            else:
                model.MergeFromString(self.read(field.whole))
        return model

    def read(self, extent: Extent) -> bytes:
        self._file.seek(extent.offset)
        return self._file.read(extent.length)

    def _merge_graph(self, graph: GraphProto, extent: Extent) -> None:
        for field in self._fields(extent):
            if field.tag == _INITIALIZER and field.payload.length >= self._large:
                self._add_initializer(graph, field.payload)
            else:
                graph.MergeFromString(self.read(field.whole))

    def _add_initializer(self, graph: GraphProto, extent: Extent) -> None:
        tensor = graph.initializer.add()
        for field in self._fields(extent):
            if field.tag == _RAW_DATA:
                self.left_out[len(graph.initializer) - 1] = field.payload
            else:
                tensor.MergeFromString(self.read(field.whole))

    def _fields(self, message: Extent) -> Iterator[_Field]:
        start = message.offset
        while start < message.end:
            self._file.seek(start)
            tag = self._varint()
            length = self._payload_length(wire_type=tag & 7)
            payload = Extent(self._file.tell(), length)
            if payload.end > message.end:
                raise _UnexpectedError
            yield _Field(tag, Extent(start, payload.end - start), payload)
            start = payload.end

    def _payload_length(self, wire_type: int) -> int:
        if wire_type in _FIXED_BYTES:
            return _FIXED_BYTES[wire_type]
        if wire_type not in (_VARINT, _DELIMITED):
            raise _UnexpectedError
        number = self._varint()
        return number if wire_type == _DELIMITED else 0

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 64, 7):
            if not (byte := self._file.read(1)):
                break
            number |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return number
        raise _UnexpectedError
