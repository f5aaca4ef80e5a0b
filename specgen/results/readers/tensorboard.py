"""Reads the scalars of TensorBoard event files, without TensorBoard."""

from __future__ import annotations

import os
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import plural
from specgen.results.readers.curves import dead_restart
from specgen.results.readers.source import Source
from specgen.results.values import Series, Values, in_order

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_SESSION_START = 1
# The fields that scalars need, as (name, number, type). `*` marks a list.
_MESSAGES = {
    "Event": [
        ("wall_time", 1, "double"),
        ("step", 2, "int64"),
        ("summary", 5, "Summary"),
        ("session_log", 7, "SessionLog"),
    ],
    "SessionLog": [("status", 1, "int32")],
    "Summary": [("*value", 1, "Value")],
    "Value": [
        ("tag", 1, "bytes"),
        ("simple_value", 2, "float"),
        ("tensor", 8, "Tensor"),
        ("metadata", 9, "Metadata"),
    ],
    "Metadata": [("plugin_data", 1, "Plugin")],
    "Plugin": [("plugin_name", 1, "bytes")],
    "Tensor": [
        ("dtype", 1, "int32"),
        ("tensor_shape", 2, "Shape"),
        ("tensor_content", 4, "bytes"),
        ("*float_val", 5, "float"),
        ("*double_val", 6, "double"),
        ("*int_val", 7, "int32"),
        ("*int64_val", 10, "int64"),
        ("*half_val", 13, "int32"),
    ],
    "Shape": [("*dim", 2, "Dim")],
    "Dim": [("size", 1, "int64")],
}
_HALF, _BFLOAT16 = 19, 14
# A tensor's dtype to its struct code and the field that lists its values.
_DTYPES = {
    1: ("<f", "float_val"),
    2: ("<d", "double_val"),
    3: ("<i", "int_val"),
    9: ("<q", "int64_val"),
    _HALF: ("<H", "half_val"),
    _BFLOAT16: ("<H", "half_val"),
}


class EventFile(NamedTuple):
    path: Path
    started: float
    curves: dict[str, Series]
    purged_from: int | None
    """The step from which the writer declared all earlier files invalid."""
    torn: bool


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.endswith((".profile-empty", ".sagemaker-uploaded"))


def read(source: Source) -> Values:
    return merge(read_event_files([source.path], source.shown), source.shown)


def read_event_files(paths: Sequence[Path], shown: str) -> list[EventFile]:
    """The files that hold scalars, oldest first. `shown` names their folder, or the one file."""
    files = [_read_file(path, _whole_path(path, shown)) for path in paths]
    with_scalars = [file for file in files if file.curves]
    if not with_scalars:
        raise SpecgenError("the event files hold no scalars", Span(shown))
    return sorted(with_scalars, key=lambda file: (file.started, file.path.name))


def _whole_path(path: Path, shown: str) -> str:
    return shown if shown.endswith(path.name) else os.path.join(shown, path.name)


def merge(files: Sequence[EventFile], shown: str) -> Values:
    """One run from its restarts. Where two logged the same step, the later one counts."""
    curves: dict[str, Series] = {}
    rewritten: set[int] = set()
    reached: dict[str, int] = {}
    for file in files:
        if file.purged_from is not None:
            _purge(curves, file.purged_from)
        for tag, series in file.curves.items():
            # The first file's curve is taken over, as a copy would double the memory.
            earlier = curves.setdefault(tag, series)
            repeated = set() if earlier is series else earlier.keys() & series.keys()
            rewritten.update(step for step in repeated if earlier[step] != series[step])
            reached[tag] = max(max(series), 0 if repeated else reached.get(tag, 0))
            earlier.update(series)
    torn = (_whole_path(file.path, shown) for file in files if file.torn)
    notes = [f"{path} ends in a torn record, left out" for path in torn]
    if rewritten:
        count = plural(len(rewritten), "step")
        notes.append(f"a restart logged {count} again with other values; the later ones count")
    ordered = {tag: in_order(series) for tag, series in curves.items() if series}
    ends = {tag: max(series) for tag, series in ordered.items()}
    faults = [dead_restart(t, reached[t], end) for t, end in ends.items() if reached[t] < end]
    return Values(shown, curves=ordered, notes=notes, faults=faults)


def _purge(curves: dict[str, Series], first: int) -> None:
    for series in curves.values():
        for step in [step for step in series if step >= first]:
            del series[step]


def _read_file(path: Path, shown: str) -> EventFile:
    from google.protobuf.message import DecodeError

    try:
        size = path.stat().st_size
        if size > limits.EVENT_FILE_BYTES:
            message = f"the file is larger than the limit of {limits.EVENT_FILE_BYTES >> 30} GB"
            raise SpecgenError(message, Span(shown), rule="over-limit")
        with open(path, "rb") as stream:
            return _collect(path, _records(stream, shown))
    except OSError as error:
        raise SpecgenError(f"cannot read the file: {error.strerror}", Span(shown)) from None
    except DecodeError:
        raise SpecgenError("a record is not a TensorBoard event", Span(shown)) from None


def _collect(path: Path, records: Iterator[bytes | None]) -> EventFile:
    parse = _event_class().FromString
    curves: dict[Any, Series] = defaultdict(dict)
    other_plugins: set[bytes] = set()
    started, purged_from, torn = 0.0, None, False
    for record in records:
        if record is None:
            torn = True
            break
        event = parse(record)
        started = started or event.wall_time
        # Slicing is faster than iterating over a protobuf list.
        summaries = event.summary.value[:]
        if not summaries and event.session_log.status == _SESSION_START:
            _purge(curves, event.step)
            purged_from = event.step if purged_from is None else min(purged_from, event.step)
        for value in summaries:
            scalar = value.simple_value
            if not scalar and not value.HasField("simple_value"):
                scalar = _tensor_scalar(value, other_plugins)
            if scalar is not None:
                curves[value.tag][event.step] = scalar
    named = {tag.decode(errors="replace"): series for tag, series in curves.items() if series}
    return EventFile(path, started, named, purged_from, torn)


def _records(stream: BinaryIO, shown: str) -> Iterator[bytes | None]:
    """Each record's data, then None if the file ends inside one."""
    from google_crc32c import value as crc32c

    offset, read = 0, stream.read
    # Scalars come in a few lengths, so most headers have been checked before.
    lengths: dict[bytes, int] = {}
    while header := read(_HEADER.size):
        if (length := lengths.get(header)) is None:
            if (length := _length(header, stream, offset, shown)) is None:
                break
            lengths[header] = length
        data, footer = read(length), read(4)
        if len(footer) < 4:
            break
        if _masked(crc32c(data)) != footer:
            raise _bad_checksum(offset, shown)
        yield data
        offset += length + 16
    else:
        return
    yield None


def _masked(crc: int) -> bytes:
    return _CHECKSUM.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _length(header: bytes, stream: BinaryIO, offset: int, shown: str) -> int | None:
    """The length of the record that `header` starts. None if the file is torn here."""
    from google_crc32c import value as crc32c

    if len(header) < _HEADER.size:
        return None
    if _masked(crc32c(header[:8])) != header[8:]:
        # A crash can leave a file with its final size and zeros for its last blocks.
        if offset and not (header + stream.read(limits.EVENT_RECORD_BYTES)).strip(b"\0"):
            return None
        raise _bad_checksum(offset, shown)
    length: int = _HEADER.unpack(header)[0]
    if length > limits.EVENT_RECORD_BYTES:
        message = f"a record is larger than the limit of {limits.EVENT_RECORD_BYTES >> 20} MB"
        raise SpecgenError(message, Span(shown), rule="over-limit")
    return length


def _bad_checksum(offset: int, shown: str) -> SpecgenError:
    cause = "the file is damaged" if offset else "this is not an event file, or it is damaged"
    return SpecgenError(f"bad checksum in the record at byte {offset:,}: {cause}", Span(shown))


def _tensor_scalar(value: Any, other_plugins: set[bytes]) -> float | None:
    # Writers name the plugin only with a tag's first value.
    if value.metadata.plugin_data.plugin_name not in (b"", b"scalars"):
        other_plugins.add(value.tag)
    tensor = value.tensor
    dimensions = tensor.tensor_shape.dim
    single = not dimensions or all(dimension.size == 1 for dimension in dimensions)
    if value.tag in other_plugins or tensor.dtype not in _DTYPES or not single:
        return None
    code, field = _DTYPES[tensor.dtype]
    if len(tensor.tensor_content) == struct.calcsize(code):
        (stored,) = struct.unpack(code, tensor.tensor_content)
    elif len(listed := getattr(tensor, field)) == 1:
        stored = listed[0]
    else:
        return None
    if tensor.dtype == _HALF:
        (stored,) = struct.unpack("<e", struct.pack("<H", stored & 0xFFFF))
    elif tensor.dtype == _BFLOAT16:
        (stored,) = struct.unpack("<f", struct.pack("<I", (stored & 0xFFFF) << 16))
    return float(stored)


@cache
def _event_class() -> Any:
    """Built at run time: generated code would tie specgen to one release of protobuf."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, position, kind in fields:
            field = message.field.add(name=field_name.lstrip("*"), number=position)
            field.label = kinds.LABEL_REPEATED if field_name[0] == "*" else kinds.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
