"""`specgen cover`, its record, and the commands that read the record."""

import json
from itertools import combinations

import pytest

from specgen.core import limits
from tests.frameworks.megatron.toy_megatron import SOURCE
from tests.projects import CONFIG, FILES, GOLDEN, RECIPE, found, project
from tests.support import commit_all, git

LOCK = f"{RECIPE}.lock"
AXES = ("tp", "pp", "ep", "cp", "batch")
SWEEP = """\
cover: pairs
spec: {model: gpt, gpus: 8, platforms: dgx_h100, entrypoint: pretrain_gpt.py, golden: null}
products:
  - test_case: small
    scope: nightly
    tp: [1, 2, 4]
    pp: [1, 2, 4]
    ep: [1, 4]
    cp: [1, 2]
    batch: [1, 2]
    args:
      --tensor-model-parallel-size: "{tp}"
      --pipeline-model-parallel-size: "{pp}"
      --expert-model-parallel-size: "{ep}"
      --context-parallel-size: "{cp}"
      --micro-batch-size: "{batch}"
    exclude: [{cp: 2, batch: 2}]
"""


@pytest.fixture(autouse=True)
def _little_shrinking(monkeypatch):
    monkeypatch.setattr(limits, "COVER_SHRINK_WORK", 50_000)


def sweep(root, *edits):
    return project(root, *edits, files=FILES | {RECIPE: SWEEP, GOLDEN: None})


def edit(root, path, old, new):
    text = (root / path).read_text()
    assert old in text
    (root / path).write_text(text.replace(old, new))


@pytest.fixture
def covered(specgen, tmp_path):
    assert specgen(sweep(tmp_path), "cover").status == 0
    return tmp_path


@pytest.fixture
def jobs(specgen):
    return lambda root: {
        job["id"]: job for job in specgen(root, "expand", "--format", "json").json["jobs"]
    }


def pairs(jobs):
    specs = [job["spec"] for job in jobs]
    return {((a, s[a]), (b, s[b])) for s in specs for a, b in combinations(AXES, 2)}


def test_the_jobs_hold_every_pair_that_validate_accepts(specgen, jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "COVER_EXACT", 0)
    full = sweep(tmp_path / "full", (RECIPE, "cover: pairs\n", ""))
    errors = specgen(full, "validate", "--format", "json").json["diagnostics"]
    refused = {id for each in errors if each["severity"] == "error" for id in each["jobs"]}
    valid = {id: job for id, job in jobs(full).items() if id not in refused}
    root = sweep(tmp_path / "thin")
    (row,) = specgen(root, "cover", "--format", "json").json["recipes"][0]["rows"]
    chosen = jobs(root)
    assert list(chosen) == row["jobs"]
    assert chosen.keys() < valid.keys()
    assert pairs(chosen.values()) == pairs(valid.values())
    assert (row["full_product"], row["gpu_hours"], row["gave_up"]) == (72, len(chosen) * 4, [])
    rules = {str(each["values"]): each["reasons"][0]["rule"] for each in row["impossible"]}
    assert rules["{'pp': '4', 'ep': '4'}"] == "expert-world-size"
    assert rules["{'cp': '2', 'batch': '2'}"] == "exclude"
    assert len(rules) + len(pairs(valid.values())) == 57
    assert found(specgen(root, "validate", "--format", "json")) == []


def test_check_writes_nothing(specgen, tmp_path):
    root = sweep(tmp_path)
    assert specgen(root, "cover", "--check").status == 1
    assert not (root / LOCK).exists()
    specgen(root, "cover")
    assert specgen(root, "cover", "--check").status == 0


@pytest.mark.parametrize(
    ("path", "old", "new", "says"),
    [
        (RECIPE, "ep: [1, 4]", "ep: [1, 2, 4]", "other axes or values"),
        (RECIPE, "    cp:", "    seed: [1, 2]\n    cp:", "other axes or values"),
        (RECIPE, "cover: pairs", "cover: triples", "not made for triples"),
        (RECIPE, "scope: nightly", "scope: [mr, nightly]", "nothing for this row"),
        (RECIPE, "scope: nightly", "scope: mr", "nothing for this row"),
        (RECIPE, "exclude: [{cp: 2, batch: 2}]", "", "is incomplete"),
        (LOCK, "      - {tp: 4,", "      # {tp: 4,", "is incomplete"),
    ],
)
def test_after_an_edit_old_jobs_stay(specgen, jobs, covered, path, old, new, says):
    before = {tuple(job["spec"][axis] for axis in AXES) for job in jobs(covered).values()}
    edit(covered, path, old, new)
    result = specgen(covered, "validate")
    assert result.status == 1
    assert says in result.stdout and f"run `specgen cover {RECIPE}`" in result.stdout
    assert specgen(covered, "cover", "--check").status == 1
    assert specgen(covered, "cover").status == specgen(covered, "validate").status == 0
    after = list(jobs(covered).values())
    for scope in {job["spec"]["scope"] for job in after}:
        here = {tuple(j["spec"][a] for a in AXES) for j in after if j["spec"]["scope"] == scope}
        assert {job for job in before if path != LOCK or job[0] != 4} <= here


@pytest.mark.parametrize(
    ("path", "old", "new", "says"),
    [
        (CONFIG, "--num-layers: 8", "--num-layers: 6", "invalid job"),
        (RECIPE, "batch: 2}]", "batch: 2}, {pp: 4}]", "is excluded"),
        (RECIPE, "pp: [1, 2, 4]", "pp: [1, 2]", "other axes or values"),
    ],
)
def test_only_the_jobs_that_became_invalid_go(specgen, jobs, covered, path, old, new, says):
    stay = {id for id, job in jobs(covered).items() if job["spec"]["pp"] != 4}
    edit(covered, path, old, new)
    assert says in specgen(covered, "validate").stdout
    assert f"{len(stay)} kept" in specgen(covered, "cover").stdout
    assert stay <= jobs(covered).keys()
    assert specgen(covered, "validate").status == 0


def test_reordering_and_other_keys_leave_the_record_alone(specgen, covered):
    edit(covered, RECIPE, "tp: [1, 2, 4]", "time_limit: 60\n    tp: [4, '2', 1]")
    assert specgen(covered, "cover", "--check").status == specgen(covered, "validate").status == 0


def test_an_axis_of_one_value_keeps_its_jobs_as_it_grows(specgen, jobs, tmp_path):
    root = sweep(tmp_path, (RECIPE, "ep: [1, 4]", "ep: 1"))
    specgen(root, "cover")
    before = jobs(root).keys()
    edit(root, RECIPE, "ep: 1", "ep: [2, 1]")
    specgen(root, "cover")
    assert before < jobs(root).keys()


@pytest.mark.parametrize("text", [None, "", "<<<<<<< HEAD\nversion: 1\n=======\n", "version: 2"])
def test_a_missing_or_damaged_record_is_never_an_empty_row(specgen, tmp_path, text):
    root = sweep(tmp_path, (LOCK, text))
    result = specgen(root, "expand")
    assert result.status == 2 and "specgen cover" in result.stderr
    assert found(specgen(root, "validate", "--format", "json")) == [("error", "stale-cover")]
    assert specgen(root, "cover").status == (0 if text is None else 2)


def test_a_record_that_lost_a_job_is_not_expanded(specgen, covered):
    lines = (covered / LOCK).read_text().splitlines(keepends=True)
    (covered / LOCK).write_text("".join(lines[:-1]))
    result = specgen(covered, "expand")
    assert result.status == 2 and "is incomplete: it lacks 1 job of this row" in result.stderr
    assert specgen(covered, "cover").status == specgen(covered, "expand").status == 0


def test_a_config_that_fails_every_job_does_not_cost_the_record(specgen, covered):
    before = (covered / LOCK).read_text()
    edit(covered, CONFIG, "--num-layers: 8", "--num-layers: eight")
    result = specgen(covered, "cover")
    assert result.status == 1 and "bad-value" in result.stdout
    assert (covered / LOCK).read_text() == before


@pytest.mark.parametrize(
    "change",
    [
        (
            "specgen.yaml",
            "platforms:",
            "rules: {world-size: warning, expert-world-size: off}\nplatforms:",
        ),
        (
            RECIPE,
            "    args:\n",
            "    args:\n      --no-such-flag: 1 # specgen: ignore[unknown-flag]\n",
        ),
    ],
)
def test_validity_follows_the_projects_settings(specgen, tmp_path, change):
    root = sweep(tmp_path, change)
    result = specgen(root, "cover")
    assert (result.status, "world-size" in result.stdout) == (0, change[0] == RECIPE)
    assert specgen(root, "validate").status == 0


def test_what_cannot_fit_in_memory_is_left_out(specgen, jobs, tmp_path):
    root = sweep(
        tmp_path,
        (CONFIG, "--hidden-size: 512", "--hidden-size: 4096"),
        (RECIPE, "ep: [1, 4]", "ep: [1, 8]"),
    )
    assert "out-of-memory" in specgen(root, "cover").stdout
    assert all(
        job["spec"]["tp"] * job["spec"]["pp"] > 1 or job["spec"]["ep"] == 8
        for job in jobs(root).values()
    )
    assert specgen(root, "validate").status == 0


def test_what_megatrons_source_refuses_is_left_out(specgen, jobs, tmp_path):
    recipe = SWEEP[: SWEEP.index("    tp:")] + (
        "    optimizer: [adam, ademamix]\n    warm: [1, 5]\n"
        '    args: {--optimizer: "{optimizer}", --warm-steps: "{warm}"}\n'
    )
    root = project(tmp_path, files=FILES | SOURCE | {RECIPE: recipe.replace("gpus: 8", "gpus: 16")})
    assert "optimizer=ademamix warm=5  source-assertion" in specgen(root, "cover").stdout
    assert len(jobs(root)) == 3


def plain(root, row, **top):
    recipe = {"spec": {"script": "true"}, "products": [{"test_case": "t", **row}], **top}
    return project(
        root, files={"specgen.yaml": "{}", RECIPE: json.dumps(recipe, ensure_ascii=False)}
    )


def test_where_a_job_runs_is_not_thinned(specgen, jobs, tmp_path):
    row = {"scope": ["mr", "nightly"], "host": [{"platforms": "a"}, {"platforms": "b"}]}
    row |= {"exclude": [{"scope": "mr", "platforms": "b"}], **dict.fromkeys("xyz", (0, 1))}
    root = plain(tmp_path, row, cover="pairs")
    specgen(root, "cover")
    places = [(job["spec"]["scope"], job["spec"]["platforms"]) for job in jobs(root).values()]
    assert places == [("mr", "a")] * 4 + [("nightly", "a")] * 4 + [("nightly", "b")] * 4
    assert found(specgen(root, "validate", "--format", "json")) == [("warning", "unused-axis")] * 3


def test_odd_values_survive_the_record(specgen, jobs, tmp_path):
    odd = ["", "a: b", "x\ny", 'q"\\', "é😀", "-", "1.10", None, True, {"k": "[v]", "odd, key": 1}]
    root = plain(tmp_path, {"a b": odd, "n_repeat": [1, 2]}, cover="triples")
    assert specgen(root, "cover").status == specgen(root, "cover", "--check").status == 0
    assert len(jobs(root)) == 20
    assert not any("+" in id for id in jobs(root))


def test_an_exclude_sees_the_value_that_the_last_axis_sets(specgen, jobs, tmp_path):
    row = {"x": [1, 2], "mode": [{"mode": "a"}, {"mode": "b", "x": 3}], "exclude": [{"x": 1}]}
    root = plain(tmp_path, row, cover="pairs")
    assert "x=1 mode=a  exclude" in specgen(root, "cover").stdout


def test_in_a_row_the_new_keys_are_still_axes(jobs, tmp_path):
    root = plain(tmp_path, {"cover": ["pairs", "x"], "job_id": "y"})
    assert list(jobs(root)) == ["t.cover-pairs.job_id-y", "t.cover-x.job_id-y"]


@pytest.mark.parametrize(
    ("row", "top", "says"),
    [
        ({}, {"cover": "all"}, "pairs"),
        ({f"a{n}": [0, 1] for n in range(201)}, {"cover": "pairs"}, "the limit is 200"),
        ({"x": [1, 2], "y": [1, 2]}, {"job_id": "t{x}"}, "add {y} to the template"),
        ({"x": [1, 2], "y": [1, 2]}, {"job_id": "t{x}", "cover": "pairs"}, "add {y}"),
        ({"x": [1, 2]}, {"job_id": "t{z}"}, "unknown placeholder {z}"),
    ],
)
def test_a_wrong_recipe_is_refused(specgen, tmp_path, row, top, says):
    result = specgen(plain(tmp_path, row, **top), "cover" if "cover" in top else "expand")
    assert result.status == 2 and says in result.stderr
    assert not (tmp_path / LOCK).exists()


def test_ids_follow_the_template_and_goldens_follow_the_ids_less_the_scope(specgen, jobs, tmp_path):
    template = 'job_id: "{test_case}.{scope}.tp{tp}-pp{pp}-ep{ep}-cp{cp}-b{batch:02}"\ncover:'
    root = sweep(tmp_path, (RECIPE, "cover:", template), (RECIPE, ", golden: null", ""))
    specgen(root, "cover")
    for id, job in jobs(root).items():
        name = "tp{tp}-pp{pp}-ep{ep}-cp{cp}-b0{batch}".format(**job["spec"])
        assert id == f"small.nightly.{name}"
        assert job["golden"] == f"golden_values/gpt/small/default_dgx_h100.{name}.json"
    assert specgen(root, "expand", "--set", "tp=8", "--format", "ids").stdout.split() == [
        *jobs(root)
    ]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (LOCK, "      - {tp: 4,", "      # {tp: 4,"),
        (CONFIG, "--num-layers: 8", "--num-layers: 6"),
        (LOCK, None, None),
    ],
)
def test_the_hook_sees_a_record_go_stale(specgen, covered, path, old, new):
    commit_all(covered)
    edit(covered, path, old, new) if old else (covered / path).unlink()
    git(covered, "add", "-A")
    result = specgen(covered, "validate", "--hook", "--format", "json")
    assert ("error", "stale-cover") in found(result)


def test_the_hook_asks_for_a_record_that_is_not_added(specgen, covered):
    git(covered, "init", "-q")
    git(covered, "add", ".", f":!{LOCK}")
    result = specgen(covered, "validate", "--hook")
    assert result.status == 1 and f"{LOCK} is not in this commit" in result.stdout


def test_plan_and_diff_read_the_record_of_the_past(specgen, jobs, covered):
    base, before = commit_all(covered), jobs(covered).keys()
    edit(covered, RECIPE, "ep: [1, 4]", "ep: [1, 2, 4]")
    specgen(covered, "cover")
    new = jobs(covered).keys() - before
    changes = specgen(covered, "diff", base, "--format", "json").json
    assert ({job["id"] for job in changes["added"]}, changes["removed"]) == (new, [])
    plan = specgen(covered, "plan", "--changed-since", base, "--format", "json").json
    assert {job["id"] for job in plan["jobs"]} == new
