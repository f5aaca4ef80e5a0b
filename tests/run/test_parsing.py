"""What a run reads: its own files, logs, and Slurm's answers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import printable
from specgen.results.folder import JobStatus, read_durations, read_status, write_status
from specgen.run.executors.slurm_client import QueueEntry, parse_queue
from specgen.run.logs import Follower, tail
from tests.run.projects import project

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["passed", "job"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("job")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_status_is_read_back_however_it_was_saved(tmp_path, encoding):
    assert read_status(tmp_path) is None
    status = JobStatus("a", "é\n", "failed", "why", 2, True, "a/job.log", 1.5, 0, "comparison")
    write_status(tmp_path, status)
    path = tmp_path / "status.json"
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert read_status(tmp_path) == status


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "nests too deeply|cut off"),
        ('{"status": "passed"}', "no whole number as its `version`"),
        ('{"version": "1", "status": "passed"}', "no whole number as its `version`"),
        ('{"version": 2, "status": "passed"}', "has version 2"),
        ('{"version": 1}', "`status` cannot be null"),
        ('{"version": 1, "status": "passed", "seconds": NaN}', "`seconds` cannot be NaN"),
    ],
    ids=range(7),
)
def test_a_damaged_status_is_named(tmp_path, content, message):
    (tmp_path / "status.json").write_text(content)
    with pytest.raises(SpecgenError, match=f"status.json.*{message}"):
        read_status(tmp_path)


@given(st.dictionaries(st.sampled_from(JobStatus._fields), VALUES, max_size=3))
def test_any_status_file_is_read_or_refused(folder, values):
    (folder / "status.json").write_text(json.dumps({"version": 1, "status": "passed", **values}))
    try:
        status = read_status(folder)
    except SpecgenError as error:
        assert any(error.message.startswith(f"`{key}") for key in values)
    else:
        json.dumps(status.record(), allow_nan=False)


def test_durations_leave_out_jobs_that_ended_early(tmp_path):
    ends = [("passed", None), ("failed", "comparison"), ("timeout", "job")]
    ends += [("failed", "job"), ("cancelled", None)]
    for index, (status, stage) in enumerate(ends):
        record = JobStatus(str(index), "n", status, seconds=index + 1, failed_stage=stage)
        write_status(tmp_path / record.id, record)
    assert read_durations(tmp_path) == {"0": 1, "1": 2, "2": 3}


def test_fresh_gets_past_a_damaged_run_file(run, tmp_path):
    root = project(tmp_path, {"a": "true"}, files={"out/run.json": "{"})
    result = run(root)
    assert result.status == 2 and "run.json" in result.stderr and "--fresh" in result.stderr
    assert run(root, "--fresh").status == 0


@given(st.lists(st.binary(max_size=20) | st.sampled_from([b"\n", b"\r", b"\x1b[", b"\xe6"])))
def test_a_log_reads_the_same_in_any_pieces_and_is_safe_to_show(folder, pieces):
    path = folder / "job.log"
    path.write_bytes(b"")
    follower, lines = Follower(path), []
    for piece in pieces:
        with path.open("ab") as stream:
            stream.write(piece)
        lines += follower.read()
    lines += [line for rest in follower.rest() for line in rest]
    assert [line for line in lines if line] == tail(path, 1000)
    assert all(printable(line) == line for line in lines)


def test_squeue_lines():
    printed = (
        "CLUSTER: test\n"
        "7|FAILED|768|1-02:03:04|a|NonZeroExitCode\n"
        "8|FAILED|139|10:00|b|None\n"
        "9|FAILED|3:0|INVALID|c|None\n"
        "10|PENDING|0|0:00|d|ReqNodeNotAvail, a|b\n"
    )
    assert parse_queue(printed) == {
        "a": QueueEntry("7", "FAILED", 3, 93784, "NonZeroExitCode"),
        "b": QueueEntry("8", "FAILED", 139, 600, "None"),
        "c": QueueEntry("9", "FAILED", 3, None, "None"),
        "d": QueueEntry("10", "PENDING", 0, 0, "ReqNodeNotAvail, a|b"),
    }


@given(st.text("0123456789|:-²\n a", max_size=60))
def test_no_squeue_output_raises(printed):
    assert all(entry.number.isascii() for entry in parse_queue(printed).values())
