"""Megatron-LM's own goldens, and its comparer's verdicts."""

import json
import os
from collections import Counter

import jsonschema_rs
import pytest

from specgen.core.diagnostics import SpecgenError
from specgen.files.schema import load_schema
from specgen.golden.compare.checks import checks_for, compare
from specgen.golden.locate.outputs import stored_names
from specgen.golden.update.plan import Planner
from specgen.project.project import open_project
from specgen.results.values import from_json, read_golden
from specgen.suite.suite import Suite
from tests.support import shared


def test_upstream_verdicts(tmp_path):
    settings = open_project(tmp_path).settings
    for line in shared("megatron/golden_verdicts.jsonl").read_text().splitlines():
        case = json.loads(line)
        golden, run = (from_json(case[side], side) for side in ("golden", "actual"))
        options = {"metrics": case["metrics"], "approximate": case["approximate"]}
        checks = checks_for(settings, None, **options)
        theirs, ours = (compare(golden, run, checks._replace(strict=s)) for s in (False, True))
        no_noise = "outlier" in case["id"] and "an outlier" in ours.reason
        wanted = "fail" if case["unsound"] or no_noise else case["verdict"]
        assert (theirs.verdict, ours.verdict) == (case["verdict"], wanted), case["id"]


def moved(golden, metric):
    """The golden with one metric 30% off."""

    def scale(value, inside):
        if isinstance(value, dict):
            return {
                k: scale(v, (inside or k == metric) and "step" not in k) for k, v in value.items()
            }
        if isinstance(value, list):
            return [scale(each, inside) for each in value]
        if inside and isinstance(value, str):
            return value.swapcase()
        return value * 1.3 + 1 if inside and isinstance(value, int | float) else value

    return from_json(scale(golden.data, False), "moved")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2024", {"sound": 182}),
        ("seed", {"sound": 306}),
        ("main", {"sound": 797, "unsound": 120, "refused": 6}),
    ],
)
def test_every_golden_passes_itself_and_fails_when_moved(snapshot, name, expected):
    project, counts = open_project(snapshot(name)), Counter()
    is_valid = jsonschema_rs.validator_for(load_schema("golden-values")).is_valid
    for path in project.glob("tests/**/golden_values*.json", "tests/**/baseline_values.json"):
        try:
            golden = read_golden(project.root / path, path)
        except SpecgenError as error:
            assert error.span.path == path
            counts["refused"] += 1
            continue
        assert is_valid(golden.data), path
        checks = checks_for(project.settings, None, golden, approximate=True)
        checks = checks._replace(tolerances={n: t for n, t in checks.tolerances.items() if t})
        metric = next(iter(checks.tolerances))
        itself = compare(golden, golden, checks)
        if itself.verdict == "pass":
            checks = checks._replace(tolerances={metric: checks.tolerances[metric]})
            assert compare(golden, moved(golden, metric), checks).verdict == "fail", path
        else:
            assert "the golden is nan" in itself.reason, path
        counts["sound" if itself.verdict == "pass" else "unsound"] += 1
    assert counts == expected


@pytest.mark.parametrize(
    ("name", "unchanged", "refused"), [("2024", 157, 0), ("seed", 281, 0), ("main", 375, 2)]
)
def test_an_update_from_the_goldens_themselves_writes_nothing(
    snapshot, tmp_path, name, unchanged, refused
):
    suite = Suite(open_project(snapshot(name)))
    for job in suite.jobs:
        if (path := suite.files(job).golden) and suite.project.exists(path):
            link = tmp_path / job.id / "output" / stored_names(os.path.basename(path))[0]
            link.parent.mkdir(parents=True)
            link.symlink_to(suite.project.root / path)
    refresh = Planner(suite, only_failing=False, accept_shift=True).plan(suite.jobs, tmp_path)
    assert Counter(p.action for p in refresh.proposals) == Counter(
        unchanged=unchanged, refused=refused
    )
