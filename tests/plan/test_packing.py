import random
from collections import defaultdict
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specgen.core.diagnostics import Span
from specgen.plan.packing import length, pack
from specgen.plan.picking import Pick
from specgen.plan.runners import Runner
from specgen.plan.schedule import packed
from specgen.recipes.job import Job
from tests.plan.suites import plan, sized


def picks_of(rows):
    """From (nodes, GPUs per node, seconds, platform)."""
    return [
        Pick(
            Job(
                str(n), "", "", Span(""), {"nodes": nodes, "platforms": platform}, {}, {}, (), False
            ),
            "",
            seconds,
            gpus,
        )
        for n, (nodes, gpus, seconds, platform) in enumerate(rows)
    ]


JOBS = st.tuples(
    st.sampled_from([1, 1, 1, 2, 3]), st.integers(0, 9), st.integers(1, 20), st.sampled_from("ab")
)
RUNNERS = st.builds(
    Runner, st.just("r"), st.integers(0, 9), st.integers(1, 4), st.sampled_from([(), ("a",)])
)


@given(st.lists(JOBS, min_size=5, max_size=40), st.lists(RUNNERS, max_size=3))
def test_no_gpu_is_shared_and_every_job_is_placed_once(rows, runners):
    picks = picks_of(rows)
    schedule = packed(picks, sorted(runners, key=lambda runner: runner.size))
    placed = [slot.pick for lane in schedule.lanes for slot in lane.slots]
    named = [each.pick for each in schedule.unplaced]
    assert sorted(p.job.id for p in placed + named) == sorted(p.job.id for p in picks)
    for pick in named:
        assert runners
        assert not any(r.serves(pick.job.platform) and r.holds(pick) for r in runners)
    for platform, runner, slots in schedule.lanes:
        busy = defaultdict(list)
        for slot in slots:
            job, width = slot.pick.job, runner.gpus
            assert job.platform == platform
            assert runner.serves(platform)
            assert len(set(slot.nodes)) == job.nodes
            assert max(slot.nodes) < runner.nodes
            on_nodes = sorted(device // width for device in set(slot.devices))
            assert on_nodes == sorted(slot.nodes * slot.pick.gpus)
            whole = [node * width + gpu for node in slot.nodes for gpu in range(width)]
            for device in whole if job.nodes > 1 else slot.devices:
                busy[device].append((slot.start, slot.end))
        for spans in busy.values():
            assert all(first[1] <= second[0] for first, second in pairwise(sorted(spans)))


@pytest.mark.parametrize("seed", range(20))
def test_200_jobs_end_within_a_tenth_of_the_ideal(seed):
    dice = random.Random(seed)
    rows = [(1, dice.choice([1, 2, 4, 8]), 60 * dice.randint(1, 60), None) for _ in range(200)]
    picks = picks_of(rows)
    assert length(pack(picks, Runner(None, 8))) <= 1.1 * sum(p.gpu_seconds for p in picks) / 8


def test_longest_first_with_backfill():
    picks = picks_of([(1, 1, 10, None), (1, 4, 50, None), (1, 3, 60, None)])
    starts = {slot.pick.job.id: slot.start for slot in pack(picks, Runner(None, 4))}
    assert starts == {"2": 0, "0": 0, "1": 60}


def runners_of(found):
    return [
        (each["name"], each["platform"], each["nodes"], each["gpus"]) for each in found["runners"]
    ]


def test_the_largest_runner_when_none_holds_all(specgen, tmp_path):
    sized(tmp_path, {name: {"gpus": 4} for name in "abc"}, runners={"big": "8", "small": 4})
    found = plan(specgen, tmp_path)
    assert (found["runner"], found["seconds"]) == ("big", 3600)


def test_platforms_never_share_a_runner(specgen, tmp_path):
    rows = {"a": {"platforms": "x", "gpus": 1}, "b": {"platforms": "y", "gpus": 1}}
    sized(tmp_path, rows, runners={"any": 8, "only-y": {"gpus": 2, "platforms": "y"}})
    found = plan(specgen, tmp_path)
    assert found["runner"] is None
    assert runners_of(found) == [("any", "x", 1, 8), ("only-y", "y", 1, 2)]


def test_several_nodes_are_taken_whole(specgen, tmp_path):
    sized(tmp_path, {"wide": {"nodes": 2, "gpus": 2}, "one": {"gpus": 1, "time_limit": 60}})
    jobs = plan(specgen, tmp_path, "--gpus", 4, "--nodes", 2)["jobs"]
    assert [(job["devices"], job["start"]) for job in jobs] == [([0, 1, 4, 5], 0), ([0], 1800)]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"gpus": 16, "platforms": "x"}, "needs 16 GPUs; the largest runner is r (8 GPUs)"),
        ({"gpus": 1, "nodes": 2, "platforms": "x"}, "needs 2 nodes x 1 GPU"),
        ({"platforms": "y"}, "no runner takes the platform y"),
    ],
)
def test_a_job_that_cannot_fit_is_named(specgen, tmp_path, values, problem):
    sized(tmp_path, {"odd": values, "fine": {}}, runners={"r": {"gpus": 8, "platforms": ["x"]}})
    found = plan(specgen, tmp_path, status=1)
    assert [job["name"] for job in found["jobs"]] == ["fine"]
    assert problem in found["unplaced"][0]["problem"]
    for command in (["plan"], ["ci", "gitlab"], ["ci", "github", "--matrix"]):
        result = specgen(tmp_path, *command)
        assert result.status == 1
        assert "odd." in result.stderr
        assert bool(result.stdout) == (command == ["plan"])


def test_a_billion_gpus_are_refused_not_allocated(specgen, tmp_path):
    sized(tmp_path, {"vast": {"gpus": 10**9, "nodes": 10**9}})
    assert len(plan(specgen, tmp_path, status=1)["unplaced"]) == 1


def test_megatron_jobs_get_the_gpus_that_they_start(specgen, snapshot):
    root = snapshot("main")
    specs = {
        job["id"]: job["spec"] for job in specgen(root, "expand", "--format", "json").json["jobs"]
    }
    found = plan(specgen, root)
    assert {each["platform"] for each in found["runners"]} >= {"dgx_a100", "dgx_h100", "dgx_gb200"}
    assert any(len(job["devices"]) == 8 and specs[job["id"]]["gpus"] == 1 for job in found["jobs"])
