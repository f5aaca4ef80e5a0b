"""Zips, attempts, and the results that no job takes."""

import json
import tempfile
import zipfile

import pytest

from specgen.core import limits
from tests.golden.samples import (
    GOLDEN,
    JOB,
    checkout,
    config,
    curves,
    falling,
    flat,
    leave,
    loss,
    project,
    save,
)
from tests.support import commit_all, write_tree

NAME = "golden_values_dev_dgx_h100.json"
UPDATE = ("golden", "update", "--yes", "--results")
COMPARE = ("golden", "compare", "--results")
DRIFTED = loss(falling(factor=1.001))


def pack(path, files, method=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data if isinstance(data, bytes) else json.dumps(data))
    return path


def unused(result):
    return {each["path"]: each["reason"] for each in result.json["unused"]}


@pytest.fixture
def golden(tmp_path):
    return save(checkout(tmp_path) / NAME, loss(falling()))


@pytest.mark.parametrize(
    ("given", "archive", "member"),
    [
        ("all.zip", "all.zip", f"logs-my_Case-7-x/{NAME}"),
        ("all.zip", "all.zip", f"logs-my_Case-7-x\\{NAME}"),
        ("logs-my_Case-7-x.zip", "logs-my_Case-7-x.zip", NAME),
        ("got", "got/logs-my_Case-7-x (1).ZIP", NAME),
        ("got", "got/logs-my_Case-7.zip", f"logs-my_Case-7/{NAME}"),
        ("got", "got/a.zip", f"results/iteration=0/0/assets/basic/my-case-dev-dgx-h100/{NAME}"),
        ("got", "got/gpt.my_Case.dev.mr.dgx_h100.zip", f"output/{NAME}"),
        ("gpt.my_Case.dev.mr.dgx_h100.zip", "gpt.my_Case.dev.mr.dgx_h100.zip", f"output/{NAME}"),
        ("out.zip", "out.zip", f"out/gpt.my_Case.dev.mr.dgx_h100/output/{NAME}"),
    ],
)
def test_a_zip_reads_like_its_folder(
    specgen, tmp_path, golden, monkeypatch, given, archive, member
):
    pack(tmp_path / archive, {member: DRIFTED})
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    assert specgen(tmp_path, *COMPARE, given).status == 1
    result = specgen(tmp_path, *UPDATE, given, "--format=json")
    assert (result.status, unused(result), json.loads(golden.read_text())) == (0, {}, DRIFTED)
    assert specgen(tmp_path, *COMPARE, given).status == 0
    assert not list((tmp_path / "scratch").iterdir())


def test_stored_values_of_a_longer_run_become_no_golden(specgen, tmp_path, golden):
    golden.unlink()
    values = falling()
    pack(tmp_path / "logs-my_Case-7.zip", {NAME: loss(values | {max(values) + 1: 1.0})})
    result = specgen(tmp_path, *UPDATE, "logs-my_Case-7.zip")
    assert (result.status, golden.exists()) == (1, False)
    assert "the run goes on to step" in result.stdout


def test_a_message_gives_the_whole_path_through_nested_zips(specgen, tmp_path, golden):
    inner = pack(tmp_path / "inner.zip", {NAME: b'{"lm loss": '})
    pack(tmp_path / "got/all.zip", {"logs-my_Case-7.zip": inner.read_bytes()})
    said = specgen(tmp_path, *UPDATE, "got").stdout
    assert f" got/all.zip/logs-my_Case-7.zip/{NAME}: " in said


@pytest.mark.parametrize(
    ("files", "method", "words"),
    [
        ({"../../escaped.json": {}}, zipfile.ZIP_STORED, "leads out of it"),
        ({"/escaped.json": {}}, zipfile.ZIP_STORED, "leads out of it"),
        ({"a/" * 200 + "b": {}}, zipfile.ZIP_STORED, "deeper than the limit"),
        ({"big": bytes(5001)}, zipfile.ZIP_DEFLATED, "more than the limit"),
        ({"a": {}, "a/b": {}}, zipfile.ZIP_STORED, "cannot unpack"),
        ({"a": {}}, zipfile.ZIP_BZIP2, "another method"),
        (None, None, "damaged"),
    ],
)
def test_a_bad_zip_never_passes(specgen, tmp_path, golden, monkeypatch, files, method, words):
    monkeypatch.setattr(limits, "ZIP_BYTES", 5000)
    good = pack(tmp_path / "got/logs-my_Case-7.zip", {NAME: loss(falling())})
    if files:
        pack(tmp_path / "got/other.zip", files, method)
    else:
        (tmp_path / "got/other.zip").write_bytes(good.read_bytes()[:-30])
    alone = specgen(tmp_path, *UPDATE, "got/other.zip")
    assert (alone.status, words in alone.stderr) == (2, True)
    for command in (UPDATE, COMPARE):
        among = specgen(tmp_path, *command, "got")
        assert (among.status, words in among.stdout) == (1, True)


def test_every_result_that_is_not_used_is_listed_with_the_reason(specgen, tmp_path):
    folder = checkout(tmp_path, platforms=("dgx_h100", "dgx_gb200"))
    save(folder / NAME, loss(falling()))
    reasons = {
        f"logs-my_Case-8/{NAME}": "a later attempt",
        f"logs-my_Case-9-a/{NAME}": "another attempt",
        "logs-my_Case-9-b/golden_values_dev_dgx_gb200.json": "not selected",
        "logs-my_Case-9-b/golden_values_lts_dgx_h100.json": "a golden of this name",
        f"logs-renamed-9/{NAME}": "no job has this name",
        f"download/{NAME}": "neither in JOB_ID/output",
    }
    for path in (*reasons, f"logs-my_Case-9-b/{NAME}"):
        save(tmp_path / "got" / path, DRIFTED)
    write_tree(tmp_path, {"got/logs-crashed-9/stderr.log": "killed"})
    pack(tmp_path / "got/coverage.zip", {"index.html": b""})
    leave(tmp_path, DRIFTED, "retired", "train.json", "got", status="passed")
    reasons |= {"logs-crashed-9": "no job has", "coverage.zip": "no CI", "retired": "no job has"}
    for command in (UPDATE, COMPARE):
        options = (*command, "got", "--platform=dgx_h100")
        listed = unused(specgen(tmp_path, *options, "--format=json"))
        assert listed.keys() == {f"got/{path}" for path in reasons}
        assert all(words in listed[f"got/{path}"] for path, words in reasons.items())
        result = specgen(tmp_path, *options)
        assert all(path in result.stdout + result.stderr for path in listed)


def test_results_of_jobs_that_take_none_are_listed(specgen, tmp_path):
    project(tmp_path, cases=("a", "smoke"), scopes=("mr", "mr-broken"))
    skipping = config(ENV_VARS={"SKIP_PYTEST": 1})
    write_tree(tmp_path, {"test_cases/gpt/smoke/model_config.yaml": skipping})
    save(tmp_path / "specgen.yaml", {"scopes": {"disabled": ["*-broken"]}})
    save(tmp_path / "results/run.json", {"version": 1, "selected": [JOB]})
    leave(tmp_path, DRIFTED, status="skipped")
    for job in ("gpt.smoke.dev.mr.h100", "gpt.a.dev.mr-broken.h100", "gone"):
        leave(tmp_path, DRIFTED, job)
    assert unused(specgen(tmp_path, *UPDATE, "results", "--format=json")) == {
        "results/gone": "no job has this name",
        "results/gpt.a.dev.mr-broken.h100": "its job is disabled",
        f"results/{JOB}": "the job was skipped",
        "results/gpt.smoke.dev.mr.h100": "its job reads no golden, because its config sets "
        "SKIP_PYTEST",
    }


@pytest.mark.parametrize(
    ("metrics", "seconds", "status"),
    [(["lm loss"], 9.0, 0), (["iteration-time"], 1.01, 0), (["iteration-time"], 9.0, 1)],
)
def test_attempts_conflict_only_in_what_is_compared(specgen, tmp_path, metrics, seconds, status):
    def timed(each):
        return curves({"lm loss": falling(), "iteration-time": flat(each)})

    save(checkout(tmp_path, config(metrics)) / NAME, timed(1.0))
    save(tmp_path / "got/logs-my_Case-7-a" / NAME, timed(seconds))
    save(tmp_path / "got/logs-my_Case-7-b" / NAME, timed(1.0))
    result = specgen(tmp_path, *COMPARE, "got")
    assert (result.status, "attempts differ" in result.stdout) == (status, bool(status))


def test_compare_can_keep_to_the_jobs_that_ran(specgen, tmp_path):
    save(checkout(tmp_path, platforms=("dgx_h100", "dgx_gb200")) / NAME, loss(falling()))
    options = (*COMPARE, "got", "--only-with-results")
    (tmp_path / "got").mkdir()
    assert specgen(tmp_path, *options).status == 1
    save(tmp_path / "got/logs-my_Case-7-a" / NAME, loss(falling()))
    assert specgen(tmp_path, *COMPARE, "got").status == 1
    result = specgen(tmp_path, *options)
    assert (result.status, "left out 1 job without results" in result.stderr) == (0, True)
    write_tree(tmp_path, {"got/logs-my_Case-7-b/stderr.log": "killed"})
    assert specgen(tmp_path, *options).status == 1


def test_an_edit_anywhere_in_the_repository_makes_results_stale(specgen, tmp_path):
    root = project(tmp_path / "ci", script='cp data.json "$OUTPUT_PATH/metrics.json"')
    save(root / GOLDEN, loss(falling()))
    save(root / "data.json", loss(falling()))
    commit_all(write_tree(tmp_path, {"src/model.py": "one"}))
    assert specgen(root, "run", "--gpus=0", "--out=results").status == 0
    assert "has changed since" not in specgen(root, *COMPARE, "results").stdout
    write_tree(tmp_path, {"src/model.py": "two"})
    assert "has changed since" in specgen(root, *COMPARE, "results").stdout


def test_the_megatron_policy_names_its_release(specgen, tmp_path, golden):
    result = specgen(tmp_path, "golden", "compare", golden, golden, "--policy=megatron")
    assert (result.status, "Megatron Core 0.20" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "it is empty"),
        ("PK\x03\x04\x14", "it is cut off"),
        ("<!DOCTYPE html>", "it starts with '<!DOCTYPE html>'"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_failed_download_names_the_cause(specgen, tmp_path, golden, content, words):
    write_tree(tmp_path, {"a.zip": content})
    assert words in specgen(tmp_path, *COMPARE, "a.zip").stderr


def test_an_artifact_that_is_misnamed_or_packed_too_deep_is_listed(specgen, tmp_path, golden):
    for name in ("logs-my_Case-7.zip", "logs-my_Case-8.zip.crdownload", "logs-my_Case-9"):
        pack(tmp_path / "got" / name, {f"results/{NAME}": DRIFTED})
    reasons = unused(specgen(tmp_path, *UPDATE, "got", "--format=json"))
    assert "at the top of a folder or zip" in reasons[f"got/logs-my_Case-7.zip/results/{NAME}"]
    assert "download has not finished" in reasons["got/logs-my_Case-8.zip.crdownload"]
    assert "ends in .zip" in reasons["got/logs-my_Case-9"]


def test_archives_and_links_are_read_or_listed(specgen, tmp_path, golden):
    store = save(tmp_path / f"store/{NAME}", DRIFTED).parent
    write_tree(tmp_path, {"got/a.tar.gz": "", "got/old/run.json": "{}", "got/old/b.zip": ""})
    for name, target in {"logs-my_Case-7": store, "data": store, "c.zip": "gone"}.items():
        (tmp_path / "got" / name).symlink_to(target)
    (store / "logs-my_Case-8").symlink_to(store)
    result = specgen(tmp_path, *UPDATE, "got", "--format=json")
    assert json.loads(golden.read_text()) == DRIFTED
    assert unused(result).keys() == {"got/a.tar.gz", "got/old/b.zip", "got/data", "got/c.zip"}
