"""Reading results, with TensorBoard's own writer and reader as the oracle for event files."""

import contextlib
import gzip
import json
import math
import struct
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_ndarray

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.results.readers import read_run
from specgen.results.values import dump_golden
from tests.golden.samples import GOLDEN, JOB, config, falling, loss, project, save


def read_results(path, shown):
    run = read_run(path, shown)
    return {metric: run.series(metric) for metric in run.metrics}


def simple(tag, value):
    return Summary(value=[Summary.Value(tag=tag, simple_value=value)])


def write_events(folder, logged, started=1, extra=()):
    """`logged` holds (step, summary)."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"events.out.tfevents.{started}.host"
    records = [Event(wall_time=started, file_version="brain.Event:2"), *extra]
    records += [Event(wall_time=started, step=step, summary=summary) for step, summary in logged]
    with open(path, "wb") as stream:
        for record in records:
            RecordWriter(stream).write(record.SerializeToString())
    return path


def losses(values, write=simple):
    return [(step, write("lm loss", value)) for step, value in values.items()]


def test_torch_style_events_read_as_with_tensorboard(tmp_path):
    write_events(tmp_path, [*losses(falling(30)), (0, simple("zéro", 0.0))], started=1)
    write_events(tmp_path, [], started=2)
    write_events(tmp_path, losses(falling(50, 1.1, start=21)), started=3)
    oracle = event_accumulator.EventAccumulator(str(tmp_path), {"scalars": 0}).Reload()
    expected = {t: {e.step: e.value for e in oracle.Scalars(t)} for t in oracle.Tags()["scalars"]}
    assert len(expected["lm loss"]) == 50
    assert read_results(tmp_path, "run") == expected
    assert "a restart logged 10 steps again" in read_run(tmp_path, "run").notes[0]


def test_tensor_style_events_read_as_with_tensorboard(tmp_path):
    write_events(tmp_path, [*losses(falling(), scalar_pb), (1, text_pb("args", "--lr 1"))])
    oracle = plugin_event_accumulator.EventAccumulator(str(tmp_path), {"tensors": 0}).Reload()
    expected = {e.step: make_ndarray(e.tensor_proto).item() for e in oracle.Tensors("lm loss")}
    assert len(expected) == 50
    assert read_results(tmp_path, "run") == {"lm loss": expected}


@pytest.mark.parametrize(
    "fields",
    [
        {"dtype": "DT_FLOAT", "tensor_content": struct.pack("<f", 3)},
        {"dtype": "DT_DOUBLE", "double_val": [3]},
        {"dtype": "DT_INT64", "int64_val": [3], "tensor_shape": {"dim": [{"size": 1}]}},
        {"dtype": "DT_HALF", "half_val": [0x4200]},
        {"dtype": "DT_BFLOAT16", "half_val": [0x4040]},
    ],
)
def test_tensor_types(tmp_path, fields):
    vector = TensorProto(dtype="DT_FLOAT", float_val=[1], tensor_shape={"dim": [{"size": 2}]})
    values = [{"tag": "x", "tensor": TensorProto(**fields)}, {"tag": "vector", "tensor": vector}]
    write_events(tmp_path, [(5, Summary(value=values))])
    assert read_results(tmp_path, "run") == {"x": {5: 3.0}}


def test_a_declared_restart_voids_the_later_steps(tmp_path):
    write_events(tmp_path, losses(falling(30)), started=1)
    restart = Event(wall_time=2, step=11, session_log=SessionLog(status=SessionLog.START))
    write_events(tmp_path, losses(falling(15, start=11)), started=2, extra=[restart])
    oracle = event_accumulator.EventAccumulator(str(tmp_path), {"scalars": 0}).Reload()
    steps = list(read_results(tmp_path, "run")["lm loss"])
    assert steps == [event.step for event in oracle.Scalars("lm loss")] == list(range(1, 16))


def test_a_restart_that_dies_is_a_fault(tmp_path):
    write_events(tmp_path, losses(falling(30)), started=1)
    write_events(tmp_path, losses(falling(15, start=11)), started=2)
    assert "a restart stops at step 15" in read_run(tmp_path, "run").fault("lm loss").reason
    write_events(tmp_path, losses(falling(30, start=16)), started=3)
    assert not read_run(tmp_path, "run").faults


def test_a_torn_last_record_is_left_out_and_said(tmp_path):
    whole = len(write_events(tmp_path, losses(falling(2))).read_bytes())
    path = write_events(tmp_path, losses(falling(3)))
    data = path.read_bytes()
    for torn in [*(data[:size] for size in range(whole + 1, len(data))), data[:whole] + bytes(99)]:
        path.write_bytes(torn)
        run = read_run(tmp_path, "run")
        assert (list(run.series("lm loss")), "torn record" in run.notes[0]) == ([1, 2], True)
    assert run.notes[0].startswith(f"run/{path.name} ")


def test_every_flipped_byte_is_reported(tmp_path):
    path = write_events(tmp_path, losses(falling(2)))
    data = path.read_bytes()
    for index in range(len(data)):
        path.write_bytes(data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :])
        with pytest.raises(SpecgenError, match=r"run/events.*bad checksum"):
            read_run(tmp_path, "run")


def test_event_files_as_they_are_downloaded(tmp_path):
    path = write_events(tmp_path, losses({1: 2.5}))
    path.with_name(f"{path.name}:Zone.Identifier").write_text("[ZoneTransfer]\r\nZoneId=3\r\n")
    assert read_results(tmp_path, "run") == {"lm loss": {1: 2.5}}
    assert read_results(path.rename(tmp_path / "monday"), "monday") == {"lm loss": {1: 2.5}}


@pytest.mark.parametrize("limit", ["RUN_METRICS", "EVENT_VALUES", "CURVE_VALUES"])
def test_limits_hold_for_a_runs_event_files_together(tmp_path, monkeypatch, limit):
    for step in (1, 2, 3):
        write_events(tmp_path, [(step, simple(tag, 1)) for tag in ("loss", str(step))], step)
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(SpecgenError, match="more than the limit of 2 "):
        read_run(tmp_path, "run")


def test_an_event_takes_few_bytes_a_value(tmp_path):
    many = Summary(value=[Summary.Value(tag=str(tag), simple_value=1) for tag in range(20)])
    write_events(tmp_path, [(step, many) for step in range(1000, 2000)])
    read_run(tmp_path, "run")  # The imports do not count.
    tracemalloc.start()
    try:
        assert len(read_run(tmp_path, "run").series("7")) == 1000
        assert tracemalloc.get_traced_memory()[1] < 20_000 * 32
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.log.gz", "a.json", "a.csv", "a.tfevents.gz"])
def test_a_packed_file_is_called_that(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(b"step,loss\n1,2\n", mtime=0))
    with pytest.raises(SpecgenError, match="packed with gzip"):
        read_run(tmp_path / name, name)


def test_a_folder_says_why_its_files_are_no_results(tmp_path):
    (tmp_path / "loss.json").write_text('{"loss": {"values"')
    with pytest.raises(SpecgenError) as raised:
        read_run(tmp_path, "run")
    assert raised.value.hint == "loss.json: this is not JSON: the file is cut off"


def test_folders_without_one_run_are_refused(tmp_path):
    write_events(tmp_path / "a", [])
    with pytest.raises(SpecgenError, match="hold no scalars"):
        read_run(tmp_path, "run")
    write_events(tmp_path / "b", losses(falling()))
    with pytest.raises(SpecgenError, match="several folders hold event files: a, b"):
        read_run(tmp_path, "run")


@pytest.mark.parametrize("layout", ["run_{}/tensorboard", "1/tensorboard/run_{}", "tensorboard"])
def test_a_resume_test_is_found_in_every_layout(specgen, tmp_path, layout):
    project(tmp_path, config(TEST_TYPE="ckpt-resume"))
    save(tmp_path / GOLDEN, loss(falling()))
    output = tmp_path / "results" / JOB / "output"
    write_events(output / layout.format(1), losses(falling()), started=1)
    for factor, verdict in ((None, "fail"), (1, "pass"), (1.01, "fail")):
        if factor:
            write_events(output / layout.format(2), losses(falling(50, factor, 26)), started=2)
        report = specgen(tmp_path, "golden", "compare", "--results=results", "--format=json").json
        assert [metric["verdict"] for metric in report["jobs"][0]["metrics"]] == ["pass", verdict]


LINE = (
    "[default7]: [2026-01-05 10:00:00.1] iteration {:8d}/      50 | consumed samples:  32 |"
    " elapsed time per iteration (ms): 250.0 | learning rate: 1.5E-07 | lm loss: {} |"
    " num zeros: 1234.0 | number of nan iterations:   0 |\n"
)


def test_megatron_log(specgen, tmp_path):
    text = (
        "noise\n" + LINE.format(1, "1.083012E+01") + LINE.format(2, "nan") + LINE.format(3, 9)[:-60]
    )
    (tmp_path / "train.log").write_bytes(b"\xff\xfa" + text.encode())
    result = specgen(tmp_path, "golden", "extract", "train.log")
    assert result.json["lm loss"]["values"] == {"1": 10.83012, "2": "nan"}
    assert result.json["iteration-time"]["values"]["2"] == 0.25
    assert result.json["num-zeros"]["values"]["1"] == 1234
    assert result.json["learning-rate"]["values"]["1"] == 1.5e-07
    assert "`lm loss` is nan at 1 step, from step 2" in result.stderr


TABLES = {
    "plain.csv": "step,loss\n1,2.5\n2,1.25\n",
    "excel.csv": "\ufeffsep=;\r\nMy run\r\n\r\nStep;loss;\r\n1;2,5;\r\n;;\r\n2;1,25;\r\n",
    "wide.csv": 'host\tglobal_step\tloss\n"a,b"\t1.0\t"2.5"\nc\t2\t1.25\n'.encode("utf-16"),
    "bare.csv": "step;loss\n1,;2,5\n2;,125e1\n",
    "restarted.csv": "step,loss\n1,2.5\n2,9\nstep,loss\n2,1.25\n3,\n",
    "long.csv": "step,metric,value\n2,loss,1.25\n1,loss,2.5\n",
    "rows.jsonl": '{"config": 1}\n{"step": 1, "loss": "2.5"}\n\n{"step": 2, "loss": 1.25}\n{"st',
    "verl.jsonl": '{"step": 1, "data": {"loss": 2.5}}\n{"step": 2, "data": {"loss": 1.25}}\n',
    "wrapped.json": '{"loss": {"values": [[2.5, 1.25]]}}',
    "rows.json": '[{"step": 1, "loss": 2.5},\n {"step": 2, "loss": 1.25, "done": true}]',
    "golden.json": json.dumps({"loss": {"values": {"1": 2.5, "2": 1.25}}}).encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_people_save_them(tmp_path, name):
    content = TABLES[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read_results(tmp_path / name, name) == {"loss": {1: 2.5, 2: 1.25}}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "step,loss\n1,2\n2,oops\n", "a.csv:3:1: `loss` is 'oops'"),
        ("a.csv", "step;loss\n1;1,234\n", "decimals or thousands"),
        ("a.csv", "step;a;b\n1;0,5;1,234.5\n", "decimals or thousands"),
        ("a.csv", "a,step\n<<<<<<< a\n2,1\n=======\n3,1\n>>>>>>> b\n", "a.csv:2:1.*merge-conflict"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.csv", "step,loss,tokens\n1,2,1 200\n", "`tokens` is '1 200'"),
        ("a.csv", "step,loss\n1,2,5\n", "this row has 3 cells"),
        ("a.csv", "step,loss\n1.5,2\n", "not a whole number"),
        ("a.csv", "step,loss,loss\n1,2,3\n", "the same name"),
        ("a.csv", 'step,loss\n1,"2\n', "invalid CSV"),
        ("a.csv", "epoch,loss\n1,2\n", "no header names a step column"),
        ("a.jsonl", '{"step": 1, "a": 1}\n{oops\n{"step": 2}\n', "a.jsonl:2:1"),
        ("a.json", '{"a": {"values": {"1": 2', "cut off"),
        ("a.json", '{"a": {"values": {"1": 2.', "cut off"),
        ("a.tfevents", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.json", '{"a": {"values": {"x": 2}}}', "the step 'x'"),
        ("a.json", '{"a": {"values": [[1], 2]}}', "a list where a number belongs"),
        ("a.json", '{"a": {"values": [1], "step_interval": 0}}', "whole numbers"),
        ("a.json", '{"a": {"values": [1' + "0" * 5000 + "]}}", "too large"),
        ("a.json", "[" * 100_000, "nests too deeply|cut off"),
        ("a.json", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.json", "<<<<<<< a\n{}\n=======\n>>>>>>> b\n", "merge-conflict"),
        ("a.json", " \n", "empty"),
        ("a.log", "Traceback\n", "holds no results"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_files_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(SpecgenError, match=message):
        read_results(tmp_path / name, name)


@pytest.mark.parametrize(
    ("name", "limit"), [("a.json", limits.DATA_BYTES), ("a.tfevents", limits.EVENT_FILE_BYTES)]
)
def test_size_limits(tmp_path, name, limit):
    with open(tmp_path / name, "wb") as stream:
        stream.truncate(limit + 1)
    with pytest.raises(SpecgenError, match="larger than the limit"):
        read_results(tmp_path / name, name)


def test_extract_samples_and_rounds_as_megatron_does(specgen, tmp_path):
    logged = [*losses(falling(11)), (32, simple("lm loss vs samples", 1.0))]
    write_events(tmp_path / "tensorboard", logged)
    specgen(tmp_path, "golden", "extract", ".", "--step-interval", "5", "--out", "golden.json")
    entry = {"start_step": 1, "end_step": 10, "step_interval": 5}
    expected = {"lm loss": {**entry, "values": {"1": 10.9, "5": 10.5, "10": 10.0}}}
    assert (tmp_path / "golden.json").read_text() == json.dumps(expected, indent=4)
    assert specgen(tmp_path, "golden", "compare", "golden.json", "tensorboard").status == 0
    assert "did you mean" in specgen(tmp_path, "golden", "extract", ".", "--metric=lm-loss").stderr


def test_a_number_beyond_floats_is_infinite(tmp_path):
    save(tmp_path / "a.json", loss({1: 10**400}))
    assert read_results(tmp_path / "a.json", "a.json") == {"lm loss": {1: math.inf}}


def test_extract_unquotes_numbers(specgen, tmp_path):
    save(tmp_path / "a.json", loss({1: "nan", 2: "2.5"}))
    assert specgen(tmp_path, "golden", "extract", "a.json").json["lm loss"]["values"] == {"2": 2.5}


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(
    st.dictionaries(st.text(max_size=3), JSON, max_size=3), st.sampled_from([None, 0, 1, 4, "\t"])
)
def test_goldens_are_written_as_json_dumps_would(data, indent):
    like = json.dumps({"a": 1}, indent=indent)
    assert dump_golden(data, like) == json.dumps(data, indent=indent)


PIECES = ["step", "loss", "values", "1", "1e999", "nan", "-", "iteration 1/2 |", "\0", "null"]
PIECES += [*',;\t\n"{}[]:|. ', '{"step":', '{"values":']


@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from(["csv", "jsonl", "log"]))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces, suffix):
    path = tmp_path_factory.getbasetemp() / f"fuzz.{suffix}"
    path.write_text("".join(pieces))
    with contextlib.suppress(SpecgenError):
        for series in read_results(path, "fuzz").values():
            assert all(type(s) is int and isinstance(v, float) for s, v in series.items())


@given(st.binary(max_size=30))
def test_any_record_is_read_or_refused(tmp_path_factory, record):
    path = write_events(tmp_path_factory.getbasetemp() / "records", losses({1: math.pi}))
    with open(path, "ab") as stream:
        RecordWriter(stream).write(record)
    with contextlib.suppress(SpecgenError):
        assert "lm loss" in read_results(path, "fuzz")


@pytest.mark.parametrize("long_row", [1, 2])
def test_a_row_may_be_longer_than_a_line_of_a_log(tmp_path, monkeypatch, long_row):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 10)
    rows = [
        {"step": s, "loss": s, "text": "x" * (2**19 if s == long_row else 1)} for s in (1, 2, 3)
    ]
    (path := tmp_path / "metrics.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
    assert read_results(path, "shown") == {"loss": {1: 1, 2: 2, 3: 3}}


def test_large_json_is_read_without_the_parser_that_crashes_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.delattr("orjson.loads")
    (path := tmp_path / "metrics.json").write_text('{"loss": {"2": 1, "1": 2}}' + " " * 2**24)
    assert list(read_results(path, "shown")["loss"].items()) == [(1, 2), (2, 1)]


def test_a_column_of_remarks_may_hold_a_number_with_commas(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        'step,loss,note\n1,2.5,start\n2,"1,234.5","1,000,000"\n'
    )
    assert read_results(path, "shown") == {"loss": {1: 2.5, 2: 1234.5}}
