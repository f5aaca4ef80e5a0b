"""Reads the scalars of TensorBoard event files, without TensorBoard."""

from __future__ import annotations

import os
import statistics
import struct
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import plural
from specgen.files.text import refuse_archive, refuse_pointer
from specgen.results.readers.curves import Curves, cut_off, dead_restart
from specgen.results.readers.source import ResultsSource
from specgen.results.values import Series, Values

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_SESSION_START = 1
# The last is what Windows adds to a download, as WSL shows it.
_SIDE_FILES = (".profile-empty", ".sagemaker-uploaded", "Zone.Identifier")
_VALUES_BETWEEN_COUNTS = 200_000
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


class _Points(NamedTuple):
    """A curve as it was logged. Arrays take a sixth of the memory of a dict."""

    steps: array[int]
    values: array[float]

    def before(self, step: int) -> _Points:
        kept = [each < step for each in self.steps]
        return _points(compress(self.steps, kept), compress(self.values, kept))


def _points(steps: Iterable[int] = (), values: Iterable[float] = ()) -> _Points:
    return _Points(array("q", steps), array("d", values))


class EventFile(NamedTuple):
    path: Path
    started: float
    curves: dict[str, _Points]
    purged_from: int | None
    """The step from which the writer declared all earlier files invalid."""
    torn: bool


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.endswith(_SIDE_FILES)


def accepts(source: ResultsSource) -> bool:
    """Recognise an event file by its name, or by the version of its format at its start."""
    path = source.path
    return is_event_file(path.name) or (path.is_file() and b"\x0dbrain.Event:" in source.start)


def read(source: ResultsSource) -> Values:
    return merge(read_event_files([source.path], source.shown), source.shown)


def read_event_files(paths: Sequence[Path], shown: str) -> list[EventFile]:
    """The files that hold scalars, oldest first. `shown` names their folder, or the one file."""
    files: list[EventFile] = []
    counts: Counter[str] = Counter()
    for path in paths:
        files.append(_read_file(path, _whole_path(path, shown), counts))
        counts.update({tag: len(points.steps) for tag, points in files[-1].curves.items()})
    with_scalars = [file for file in files if file.curves]
    if not with_scalars:
        raise SpecgenError("the event files hold no scalars", Span(shown))
    return sorted(with_scalars, key=lambda file: (file.started, file.path.name))


def _whole_path(path: Path, shown: str) -> str:
    return shown if shown.endswith(path.name) else os.path.join(shown, path.name)


def merge(files: Sequence[EventFile], shown: str) -> Values:
    """One run from its restarts. Where two logged the same step, the later one counts."""
    curves, faults = Curves(shown), []
    rewritten: set[int] = set()
    if files[-1].torn:
        ends = [max(points.steps) for points in files[-1].curves.values()]
        # Some curves count samples, and some are seldom logged.
        faults.append(cut_off("its last event file", statistics.median_low(ends)))
    for tag in dict.fromkeys(tag for file in files for tag in file.curves):
        points, reached = _joined(files, tag, rewritten)
        if points.steps:
            curves.put(tag, *points)
            if reached < (end := max(points.steps)):
                faults.append(dead_restart(tag, reached, end))
    torn = (_whole_path(file.path, shown) for file in files if file.torn)
    notes = [f"{path} ends in a torn record, left out" for path in torn]
    if rewritten:
        count = plural(len(rewritten), "step")
        notes.append(f"a restart logged {count} again with other values; the later ones count")
    return Values(shown, curves=curves, notes=notes, faults=faults)


def _joined(files: Sequence[EventFile], tag: str, rewritten: set[int]) -> tuple[_Points, int]:
    """Takes `tag` out of the files. Also gives the furthest step since the last restart."""
    joined, reached = _points(), 0
    for file in files:
        if file.purged_from is not None:
            joined = joined.before(file.purged_from)
        if not (later := file.curves.pop(tag, None)):
            continue
        first = min(later.steps)
        overlap = compress(zip(*joined, strict=True), map(first.__le__, joined.steps))
        earlier: Series = dict(overlap)
        again = {s: v for s, v in zip(*later, strict=True) if s in earlier} if earlier else {}
        rewritten.update(step for step in again if earlier[step] != again[step])
        reached = max(max(later.steps), 0 if again else reached)
        joined.steps.extend(later.steps)
        joined.values.extend(later.values)
    return joined, reached


def _read_file(path: Path, shown: str, before: Counter[str]) -> EventFile:
    from google.protobuf.message import DecodeError

    try:
        size = path.stat().st_size
        if size > limits.EVENT_FILE_BYTES:
            message = f"the file is larger than the limit of {limits.EVENT_FILE_BYTES >> 30} GB"
            raise SpecgenError(message, Span(shown), rule="over-limit")
        with open(path, "rb") as stream:
            return _collect(path, _records(stream, shown), shown, before)
    except OSError as error:
        raise SpecgenError(f"cannot read the file: {error.strerror}", Span(shown)) from None
    except DecodeError:
        raise SpecgenError("a record is not a TensorBoard event", Span(shown)) from None


def _collect(
    path: Path, records: Iterator[bytes | None], shown: str, before: Counter[str]
) -> EventFile:
    """Collect one file's scalars. `before` counts each tag's values in the run's other files."""
    parse = _event_class().FromString
    curves: dict[bytes, _Points] = defaultdict(_points)
    other_plugins: set[bytes] = set()
    started, purged_from, torn = 0.0, None, False
    uncounted = 0
    for record in records:
        if record is None:
            torn = True
            break
        event = parse(record)
        started = started or event.wall_time
        # Slicing is faster than iterating over a protobuf list.
        summaries = event.summary.value[:]
        if not summaries and event.session_log.status == _SESSION_START:
            for tag, points in curves.items():
                curves[tag] = points.before(event.step)
            purged_from = event.step if purged_from is None else min(purged_from, event.step)
        for value in summaries:
            scalar = value.simple_value
            if not scalar and not value.HasField("simple_value"):
                scalar = _tensor_scalar(value, other_plugins)
            if scalar is not None:
                points = curves[value.tag]
                points.steps.append(event.step)
                points.values.append(scalar)
        if (uncounted := uncounted + len(summaries)) > _VALUES_BETWEEN_COUNTS:
            uncounted = 0
            _within_limits(curves, before, shown)
    return EventFile(path, started, _within_limits(curves, before, shown), purged_from, torn)


def _within_limits(
    curves: dict[bytes, _Points], before: Counter[str], shown: str
) -> dict[str, _Points]:
    """The curves that have values, by name."""
    named = {tag.decode(errors="replace"): each for tag, each in curves.items() if each.steps}
    counts = before + Counter({name: len(each.steps) for name, each in named.items()})
    for count, limit, what in (
        (len(counts), limits.RUN_METRICS, "metrics"),
        (counts.total(), limits.EVENT_VALUES, "values"),
        (max(counts.values(), default=0), limits.CURVE_VALUES, "values of one metric"),
    ):
        if count > limit:
            message = f"the run's event files hold more than the limit of {limit:,} {what}"
            raise SpecgenError(message, Span(shown), rule="over-limit")
    return named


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
        if not offset:
            start = header + stream.read(64)
            refuse_pointer(start, shown)
            refuse_archive(start, shown)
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
