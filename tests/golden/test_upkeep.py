"""`golden update`, `diff`, `prune` and `calibrate`."""

import io
import json
import math
import os
import random
from pathlib import Path

import pytest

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

UPDATE = ("golden", "update", "--results", "results")
DRIFTED = loss(falling(factor=1.001))


@pytest.fixture
def root(tmp_path):
    save(project(tmp_path) / GOLDEN, loss(falling()), indent=4)
    return tmp_path


def stored(root, path=GOLDEN):
    return json.loads((root / path).read_text())


def as_rows(series):
    return [{"step": step, "lm loss": value} for step, value in series.items()]


def test_it_shows_the_shift_and_writes_only_when_told(specgen, root, monkeypatch):
    leave(root, loss(falling() | {10: 10.1}))
    assert specgen(root, *UPDATE, "--dry-run", "--yes").stdout.splitlines() == [
        f"update {GOLDEN}",
        "  METRIC   CHANGED    MEAN  LARGEST         RESULT",
        "  lm loss  1 of 50  +0.02%  +1% at step 10  within tolerance",
        "",
        "1 golden: 1 to update",
    ]
    for answer, status in (("", 2), ("n\n", 1), ("y\n", 0)):
        assert stored(root) == loss(falling())
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert specgen(root, *UPDATE).status == status
    assert (root / GOLDEN).read_text() == json.dumps(loss(falling() | {10: 10.1}), indent=4)


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (loss(falling(49)), "incomplete"),
        (loss(falling() | {20: "nan"}), "nan at 1 step"),
        (loss(falling() | {20: math.inf}), "nan at step 20"),
        (loss(falling() | {50: "nan"}), "nan from step 50"),
        (loss(falling(start=2)), "incomplete"),
        (as_rows(falling() | {20: math.nan}), "nan at step 20"),
        (curves({"other": falling()}), "lm loss: the run lacks it"),
        (curves({"lm loss": falling(), "other": flat(math.nan)}), "other: the run is nan"),
        ({}, "no results"),
    ],
)
def test_no_option_accepts_an_unfit_run(specgen, root, run, words):
    leave(root, run)
    result = specgen(root, *UPDATE, "--yes", "--accept-shift")
    assert (result.status, stored(root)) == (1, loss(falling()))
    assert words in result.stdout


@pytest.mark.parametrize("run", [falling(factor=1.2), falling() | {20: 99.0}])
def test_a_shift_beyond_tolerance_needs_its_flag(specgen, root, run):
    leave(root, loss(run))
    result = specgen(root, *UPDATE, "--yes")
    assert (result.status, stored(root)) == (1, loss(falling()))
    assert "lm loss moved beyond tolerance; pass --accept-shift" in result.stdout
    assert specgen(root, *UPDATE, "--yes", "--accept-shift").status == 0
    assert stored(root) == loss(run)


@pytest.mark.parametrize(
    ("status", "action"),
    [
        ({"status": "failed", "failed_stage": "comparison"}, "update"),
        ({"status": "failed", "failed_stage": "job"}, "refused"),
        ({"status": "timeout"}, "refused"),
    ],
)
def test_a_job_that_failed_only_its_comparison_counts(specgen, root, status, action):
    leave(root, DRIFTED, **status)
    assert specgen(root, *UPDATE, "--yes", "--format=json").json["files"][0]["action"] == action


def test_megatrons_driver_fails_the_job_on_a_mismatch(specgen, tmp_path):
    name = "golden_values_dev_dgx_h100.json"
    golden = save(checkout(tmp_path) / name, loss(falling()))
    leave(tmp_path, DRIFTED, "gpt.my_Case.dev.mr.dgx_h100", name, status="failed", exit_code=1)
    assert specgen(tmp_path, *UPDATE, "--yes").status == 0
    assert golden.read_text() == json.dumps(DRIFTED)


def test_drift_after_an_image_update_is_refreshed_in_bulk(specgen, tmp_path):
    cases, platforms = [f"c{n}" for n in range(62)], ("h100", "a100", "gb200")
    project(tmp_path, cases=cases, platforms=platforms)
    for case in cases:
        for platform in platforms:
            save(tmp_path / f"golden_values/gpt/{case}/dev_{platform}.json", loss(falling()))
        run = falling(factor=2 if case == "c0" else 1.000002)
        leave(tmp_path, loss(run), f"gpt.{case}.dev.mr.h100")
    compare = ("golden", "compare", "--results=results", "--platform=h100")
    assert "62 failed (1 regression, 61 drift)" in specgen(tmp_path, *compare).stdout
    result = specgen(tmp_path, *UPDATE, "--yes")
    assert "1 refused, 61 to update; 124 jobs without results" in result.stdout
    assert [line for line in result.stdout.splitlines() if line.startswith("not refreshed")] == [
        "not refreshed, dev on a100: 61 goldens",
        "not refreshed, dev on gb200: 61 goldens",
    ]
    assert "1 failed (1 regression), 61 passed" in specgen(tmp_path, *compare).stdout


def test_only_failing(specgen, root):
    save(root / "specgen.yaml", {"metrics": {"lm loss": {"exact": False}}})
    leave(root, DRIFTED)
    result = specgen(root, *UPDATE, "--yes", "--only-failing")
    assert (result.status, stored(root)) == (0, loss(falling()))


def test_equal_values_keep_the_bytes(specgen, root):
    odd = json.dumps(loss(falling()), indent=3).replace("\n", "\r\n").encode("utf-8-sig")
    (root / GOLDEN).write_bytes(odd)
    leave(root, as_rows({step: value + 1e-7 for step, value in falling().items()}))
    assert specgen(root, *UPDATE, "--yes").status == 0
    assert (root / GOLDEN).read_bytes() == odd


def test_a_golden_keeps_its_grid_and_its_form(specgen, root):
    run = falling(factor=1.001)
    leave(root, as_rows(run))
    save(root / GOLDEN, loss({s: v for s, v in falling().items() if s == 1 or s % 5 == 0}))
    specgen(root, *UPDATE, "--yes")
    assert list(stored(root)["lm loss"]["values"]) == ["1", *map(str, range(5, 51, 5))]
    header = {"start_step": 0, "end_step": 50, "step_interval": 5}
    save(root / GOLDEN, {"lm loss": {**header, "values": list(falling().values())[::5]}})
    specgen(root, *UPDATE, "--yes")
    assert stored(root) == {"lm loss": {**header, "values": list(run.values())[::5]}}


@pytest.mark.parametrize("old", [{}, loss(falling(80)), loss(falling() | {50: "nan"})])
def test_a_bad_golden_is_repaired(specgen, root, old):
    save(root / GOLDEN, old)
    leave(root, loss(falling()))
    assert (specgen(root, *UPDATE, "--yes").status, stored(root)) == (0, loss(falling()))


def test_jobs_that_share_a_golden_must_agree(specgen, root):
    project(root, scopes=("mr", "nightly"))
    leave(root, DRIFTED)
    leave(root, loss(falling()), "gpt.a.dev.nightly.h100")
    assert "shares this golden and disagrees" in specgen(root, *UPDATE, "--yes").stdout
    assert specgen(root, *UPDATE, "--yes", "--job", JOB).status == 0


def test_a_baseline_takes_each_platform_from_its_own_job(specgen, tmp_path):
    def level(speed):
        return {"batch_1": {"throughput_tok_per_sec": speed}}

    project(tmp_path, "MODEL: gpt", platforms=("dgx_h100", "dgx_gb200"), golden="baseline.json")
    save(tmp_path / "baseline.json", dict.fromkeys(("h100", "gb200", "a100"), level(100)))
    leave(tmp_path, level(101), "gpt.a.dev.mr.dgx_h100")
    leave(tmp_path, level(102), "gpt.a.dev.mr.dgx_gb200")
    assert specgen(tmp_path, *UPDATE, "--yes").status == 0
    expected = {"h100": level(101), "gb200": level(102), "a100": level(100)}
    assert stored(tmp_path, "baseline.json") == expected


def test_inference_keeps_its_sampled_routing_and_its_requests(specgen, root):
    def answer(rows, **fields):
        return {"routing_indices": rows, **fields}

    project(root, config(["routing_indices"], MODE="inference", TEST_TYPE="frozen-start"))
    sampled = {"routing_indices_token_indices": [1]}
    save(root / GOLDEN, dict.fromkeys("01", answer([[1, 2]], **sampled)))
    leave(root, {"0": answer([[0, 0], [1, 2]])})
    assert "incomplete" in specgen(root, *UPDATE, "--yes", "--accept-shift").stdout
    leave(root, dict.fromkeys("01", answer([[0, 0], [3, 4]])))
    assert "beyond tolerance" in specgen(root, *UPDATE, "--yes").stdout
    specgen(root, *UPDATE, "--yes", "--accept-shift")
    assert stored(root) == dict.fromkeys("01", answer([[3, 4]], **sampled))


def test_an_interrupt_leaves_the_file_whole(specgen, root, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    leave(root, DRIFTED)
    monkeypatch.setattr(Path, "replace", interrupt)
    assert (specgen(root, *UPDATE, "--yes").status, stored(root)) == (130, loss(falling()))
    assert len(list((root / GOLDEN).parent.iterdir())) == 1


def test_diff(specgen, tmp_path):
    cases = ("drift", "gone", "nan", "same", "worse")
    root = project(tmp_path / "suite", cases=(*cases, "new"))
    paths = {case: root / f"golden_values/gpt/{case}/dev_h100.json" for case in (*cases, "new")}
    for case in cases:
        save(paths[case], loss(falling()))
    commit_all(tmp_path)
    assert specgen(root, "golden", "diff").stdout == "no golden differs\n"
    paths["gone"].unlink()
    save(paths["same"], loss(falling()), indent=1)
    save(paths["nan"], loss(falling() | {50: "nan"}))
    for case, factor in {"drift": 1.001, "worse": 1.5, "new": 1}.items():
        save(paths[case], loss(falling(factor=factor)))
    files = specgen(root, "golden", "diff", "--format=json").json["files"]
    assert [
        (
            f["path"].split("/")[2],
            f["state"],
            len(f["warnings"]),
            [m["state"] for m in f["metrics"]],
        )
        for f in files
    ] == [
        ("gone", "removed", 1, []),
        ("nan", "changed", 2, ["lost steps"]),
        ("worse", "changed", 0, ["beyond tolerance"]),
        ("drift", "changed", 0, ["within tolerance"]),
        ("new", "added", 0, ["added"]),
        ("same", "changed", 0, ["unchanged"]),
    ]
    assert files[2]["metrics"][0]["mean"] == pytest.approx(0.5)
    commit_all(tmp_path)
    markdown = specgen(root, "golden", "diff", "HEAD~", "--format=markdown").stdout
    assert "| lm loss | 50 of 50 | +50% |" in markdown
    assert specgen(root, "golden", "diff", "no-such-branch").status == 2


def test_prune(specgen, tmp_path):
    folder = checkout(tmp_path)
    used = save(folder / "golden_values_dev_dgx_h100.json", loss(falling()))
    orphan = save(folder / "golden_values_dev_dgxh100_eos.json", loss(falling()))
    release = save(folder.with_name("big") / "golden_values_dev_dgx_h100.json", loss(falling()))
    write_tree(release.parent, {"model_config.yaml": config(TEST_TYPE="release")})
    assert specgen(tmp_path, "golden", "prune").stdout == f"{orphan.relative_to(tmp_path)}\n"
    broken = write_tree(tmp_path, {"tests/test_utils/recipes/broken.yaml": "spec: ["})
    assert (specgen(broken, "golden", "prune", "--delete").status, orphan.exists()) == (2, True)
    (tmp_path / "tests/test_utils/recipes/broken.yaml").unlink()
    specgen(tmp_path, "golden", "prune", "--delete")
    assert (used.exists(), release.exists(), orphan.exists()) == (True, True, False)


def test_calibrate_proposes_tolerances_under_which_the_runs_agree(specgen, tmp_path):
    noise = random.Random(1)
    for name in "abc":
        noisy = {step: value * noise.uniform(0.99, 1.01) for step, value in falling().items()}
        near_zero = {step: noise.uniform(0, 0.01) * (name != "a") for step in range(1, 51)}
        save(tmp_path / name, curves({"lm loss": noisy, "num-zeros": flat(7), "kl": near_zero}))
    report = specgen(tmp_path, "golden", "calibrate", *"abc", "--format=json").json
    assert [(m["deterministic"], m["proposal"]) for m in report["metrics"]] == [
        (False, {"exact": False, "rtol": 0.05}),
        (True, {"exact": True}),
        (False, {"exact": False, "atol": 0.02}),
    ]
    assert specgen(tmp_path, "golden", "compare", "a", "b").status == 1
    text = specgen(tmp_path, "golden", "calibrate", *"abc").stdout
    (tmp_path / "specgen.yaml").write_text(text[text.index("# for specgen.yaml") :])
    for pair in ("ab", "ba", "ac", "ca"):
        assert specgen(tmp_path, "golden", "compare", *pair).status == 0


def test_calibrate_takes_no_dead_run_for_noise(specgen, root):
    leave(root, loss(falling()), folder="one")
    leave(root, loss(falling(20)), folder="two")
    leave(root, DRIFTED, folder="three")
    calibrate = ("golden", "calibrate", "--results=one")
    result = specgen(root, *calibrate, "--results=two")
    assert (result.status, "no number at step 21" in result.stderr) == (1, True)
    assert "rtol: 0.005" in specgen(root, *calibrate, "--results=three").stdout
    assert specgen(root, *calibrate, "--results=one").status == 2


def test_prune_keeps_a_linked_golden_and_what_is_no_golden(specgen, root):
    target = (root / GOLDEN).rename((root / GOLDEN).with_name("dev_shared.json"))
    (root / GOLDEN).symlink_to(target.name)
    settings = save(target.with_name("ds_config.json"), {"zero": 1})
    empty = save(target.with_name("dev_empty.json"), {})
    pruned = specgen(root, "golden", "prune", "--delete")
    assert (target.exists(), settings.exists(), empty.exists()) == (True, True, False)
    assert "may not be a golden: golden_values/gpt/a/ds_config.json" in pruned.stderr


def test_prune_refuses_while_a_forgotten_dash_hides_jobs(specgen, root):
    rows = "products:\n- test_case: a\n  test_case: b\n  environment: dev\n  platforms: h100\n"
    write_tree(root, {"test_cases/recipes/gpt.yaml": "spec: {model: gpt, script: ls}\n" + rows})
    pruned = specgen(root, "golden", "prune", "--delete")
    assert (pruned.status, (root / GOLDEN).exists()) == (2, True)
    assert "gpt.yaml:4" in pruned.stderr


def test_extract_follows_a_link_and_replaces_neither_a_pipe_nor_its_source(specgen, tmp_path):
    write_tree(tmp_path, {"run.csv": "step,lm loss\n1,2\n", "old.json": "{}"})
    (tmp_path / "link.json").symlink_to("old.json")
    os.mkfifo(tmp_path / "pipe")
    extract = ("golden", "extract", "run.csv", "--out")
    statuses = [specgen(tmp_path, *extract, out).status for out in ("link.json", "pipe", "run.csv")]
    assert statuses == [0, 2, 2]
    assert stored(tmp_path, "old.json") == loss({1: 2.0})
    assert (tmp_path / "link.json").is_symlink() and (tmp_path / "pipe").is_fifo()
    assert (tmp_path / "run.csv").read_text().startswith("step")


def test_only_failing_does_not_break_a_passing_job_with_the_same_golden(specgen, root):
    project(root, scopes=("mr", "nightly"))
    leave(root, loss(falling()))
    leave(root, loss(falling(factor=2)), job=JOB.replace(".mr.", ".nightly."))
    update = specgen(root, *UPDATE, "--only-failing", "--accept-shift", "--yes")
    assert (update.status, "shares this golden and disagrees" in update.stdout) == (1, True)
    assert stored(root) == loss(falling())


@pytest.mark.parametrize(("steps", "status"), [(40, 2), (50, 0)])
def test_calibrate_refuses_runs_that_all_stop_early(specgen, tmp_path, steps, status):
    for name in "ab":
        save(tmp_path / name, loss(falling(steps)))
    write_tree(tmp_path, {"config.yaml": config()})
    assert specgen(tmp_path, "golden", "calibrate", *"ab", "--config=config.yaml").status == status


def test_jobs_that_share_a_golden_through_a_link_must_agree(specgen, root):
    project(root, cases=("a", "b"))
    (root / "golden_values/gpt/b").symlink_to("a")
    leave(root, DRIFTED)
    leave(root, loss(falling(factor=1.002)), "gpt.b.dev.mr.h100")
    result = specgen(root, *UPDATE, "--yes")
    assert (result.status, stored(root)) == (1, loss(falling()))
    assert "shares this golden and disagrees" in result.stdout


def test_a_golden_that_is_edited_during_the_question_stays(specgen, root, monkeypatch):
    class Editing(io.StringIO):
        def readline(self):
            save(root / GOLDEN, loss(flat(1.0)))
            return "y\n"

    leave(root, DRIFTED)
    monkeypatch.setattr("sys.stdin", Editing())
    result = specgen(root, *UPDATE)
    assert (result.status, stored(root)) == (1, loss(flat(1.0)))
    assert f"refused {GOLDEN}: it has changed" in result.stderr


@pytest.mark.parametrize("way", ["link", "recipe", "settings"])
def test_only_the_settings_can_put_a_golden_outside_the_project(specgen, tmp_path, way):
    outside = save(tmp_path / "store/a.json", loss(falling()))
    root = project(tmp_path / "ci", **({"golden": "../store/a.json"} if way == "recipe" else {}))
    if way == "link":
        (root / GOLDEN).parent.mkdir(parents=True)
        (root / GOLDEN).symlink_to(outside)
    if way == "settings":
        save(root / "specgen.yaml", {"golden": "../store/{test_case}.json"})
    leave(root, DRIFTED)
    outcome = (specgen(root, *UPDATE, "--yes").status, stored(tmp_path, outside))
    assert outcome == ((0, DRIFTED) if way == "settings" else (1, loss(falling())))


def test_a_comment_in_a_golden_is_kept(specgen, root):
    save(root / GOLDEN, {"comment": "on driver 550", **loss(falling())})
    leave(root, DRIFTED)
    specgen(root, *UPDATE, "--yes")
    assert stored(root) == {"comment": "on driver 550", **DRIFTED}


def test_a_stored_run_without_the_placeholders_replaces_the_golden(specgen, root):
    save(root / GOLDEN, loss(falling() | {1: "nan"}))
    leave(root, loss(falling(start=2)))
    assert (specgen(root, *UPDATE, "--yes").status, stored(root)) == (0, loss(falling(start=2)))


def test_a_restart_that_died_becomes_no_golden_and_no_noise(specgen, tmp_path):
    project(tmp_path, config(steps=None))
    rows = as_rows(falling(10)) + as_rows(falling(3))
    for folder in ("results", "again"):
        leave(tmp_path, rows, folder=folder)
    assert (specgen(tmp_path, *UPDATE, "--yes").status, (tmp_path / GOLDEN).exists()) == (1, False)
    calibrated = specgen(tmp_path, "golden", "calibrate", "--results=results", "--results=again")
    assert (calibrated.status, "restart" in calibrated.stderr) == (1, True)
