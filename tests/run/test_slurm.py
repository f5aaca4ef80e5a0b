"""`specgen run --executor slurm` and rendered sbatch scripts, on a real Slurm."""

import json
import os
import signal
import time

import pytest

from tests.run.cluster import running_cluster, until
from tests.run.projects import (
    GATE,
    background,
    is_up,
    log,
    processes_in,
    project,
    refresh_cycle,
    results,
    starts,
    statuses,
)
from tests.support import COMMAND, Result, program

SLURM = ("--executor", "slurm")


@pytest.fixture(scope="module")
def booted():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(booted):
    yield booted
    booted.drain()


@pytest.fixture
def run(cluster):
    def call(root, *options, **env):
        command = [*COMMAND, "-C", root, "run", "--out", "out", *SLURM, *options]
        done = cluster.call(*command, env=os.environ | env, timeout=200)
        print(done.stdout, done.stderr)
        return Result(done.returncode, done.stdout, done.stderr)

    return call


def submitted(root, case):
    return json.loads((root / f"out/m.{case}/running.json").read_text())["slurm_job"]


def test_the_tiny_example_runs_fails_and_is_refreshed(run, specgen, tmp_path):
    refresh_cycle(tmp_path, run, specgen)


def test_a_job_of_two_nodes_gets_its_rendezvous(run, tmp_path):
    script = (
        'echo "$SLURMD_NODENAME $NODE_RANK/$NUM_NODES $CUDA_VISIBLE_DEVICES $MASTER_ADDR'
        ' $MASTER_PORT $PWD" > "$OUTPUT_PATH/$NODE_RANK"'
    )
    root = project(tmp_path / "a b%j#'", {"two": {"script": script, "nodes": 2, "gpus": 2}})
    inherited = {"MASTER_ADDR": "other", "SBATCH_GRES": "gpu:1", "SQUEUE_PARTITION": "closed"}
    assert run(root, **inherited).status == 0
    first, second = ((root / f"out/m.two/output/{rank}").read_text() for rank in "01")
    port = first.split()[4]
    assert (first, second) == (f"n1 0/2 0,1 n1 {port} {root}\n", f"n2 1/2 0,1 n1 {port} {root}\n")


def test_failures_keep_their_status_and_hopeless_jobs_are_not_awaited(run, tmp_path):
    jobs = {
        "bad": "echo boom; exit 3",
        "rank": {"script": "[ $NODE_RANK = 0 ] || exit 4; sleep 100", "nodes": 2},
        "flaky": "[ -e tried ] || { touch tried; false; }",
        "wide": {"script": "true", "gpus": 9},
        "many": {"script": "true", "nodes": 3},
        "long": {"script": "true", "platforms": "short"},
        "nowhere": {"script": "true", "platforms": "typo"},
    }
    platforms = "{short: {partition: short}, typo: {partition: gpus}}"
    settings = f"slurm: {{max_pending: 8, platforms: {platforms}}}"
    root = project(tmp_path, jobs, settings)
    result = run(root, "--retries", 1, "--follow")
    assert result.status == 1 and "[m.bad] boom" in result.stderr and "| boom" in result.stdout
    ended = results(root)
    assert [ended[case]["exit_code"] for case in ("bad", "rank")] == [3, 4]
    assert ended["flaky"]["flaky"]
    for case in ("wide", "many", "long", "nowhere"):
        assert (ended[case]["status"], ended[case]["attempts"]) == ("failed", 1)
        assert ended[case]["reason"].startswith("Slurm did not start it")
    assert "(3 nodes x 0 GPUs for 30m): Partition" in ended["many"]["reason"]
    assert "invalid partition" in ended["nowhere"]["reason"].lower()
    assert processes_in(root) == []


def test_a_job_that_fits_one_of_two_partitions_waits_for_it(cluster, tmp_path):
    options = ["--parsable", "--nodes=2", "--exclusive", f"--output={tmp_path}/other.log"]
    other = cluster.call("sbatch", *options, "--wrap=sleep 200").stdout.strip()
    until(lambda: cluster.jobs() == {other: "RUNNING"})
    # Slurm shows the reason of the last partition for every job but the first in line.
    root = project(tmp_path, {"a": "true", "b": "true"}, "slurm: {partition: 'gpu,short'}")
    with background(root, *SLURM, prefix=cluster.prefix) as running:
        until(lambda: "PartitionTimeLimit" in (root / "said").read_text())
        time.sleep(8)
        assert sorted(cluster.jobs().values()) == ["PENDING", "PENDING", "RUNNING"]
        cluster.call("scancel", other)
        assert running.wait(60) == 0


def test_a_skip_needs_every_node_and_each_job_has_its_ports(run, tmp_path):
    wait = 'until [ -e "$OUTPUT_PATH/.specgen/exit.1" ]; do sleep 0.05; done'
    jobs = {
        "skips": {"script": "echo $SPECGEN_PORT_RANGE; exit 5", "nodes": 2},
        "half": {"script": f"[ $NODE_RANK = 0 ] || exit 3; {wait}; exit 5", "nodes": 2},
    }
    root = project(tmp_path, jobs, "run: {skip_exit_code: 5, ports: 2000}")
    assert run(root).status == 1
    assert statuses(root) == {"skips": "skipped", "half": "failed"}
    assert log(root, "skips").split()[0] in ("61000,63000", "63000,65000")


def test_a_launcher_is_expanded_on_the_node(run, tmp_path):
    settings = "container_only: true\nlauncher: env -i PATH=$PATH CARDS=$CUDA_VISIBLE_DEVICES"
    job = {"script": "echo $NODE_RANK of $NUM_NODES has $CARDS", "nodes": 2, "gpus": 2}
    root = project(tmp_path, {"a": job}, "container_only: true")
    refused = run(root)
    assert refused.status == 2 and "`slurm.image`" in refused.stderr
    assert run(project(root, {}, settings)).status == 0
    assert "1 of 2 has 0,1\n" in log(root, "a")


def test_ctrl_c_cancels_its_own_jobs_only_and_the_queue_is_bounded(cluster, tmp_path):
    jobs = {"a": GATE, "b": {"script": "true", "platforms": "shut"}, "c": GATE}
    settings = "slurm: {max_queued: 2, platforms: {shut: {partition: closed}}}"
    root = project(tmp_path, jobs, settings)
    options = [
        "--parsable",
        "--hold",
        "--job-name=m.a",
        f"--output={tmp_path}/other.log",
        "--wrap=true",
    ]
    other = cluster.call("sbatch", *options).stdout.strip()
    with background(root, *SLURM, prefix=cluster.prefix) as running:
        until(lambda: is_up(root, "a") and "PartitionDown" in (root / "said").read_text())
        assert len(cluster.jobs()) == 3
        running.send_signal(signal.SIGINT)
        assert running.wait(60) == 130
    assert list(cluster.jobs()) == [other]
    assert set(statuses(root).values()) == {"cancelled"}
    assert results(root)["c"]["attempts"] == 0 and processes_in(root) == []


def test_a_job_that_someone_cancels_does_not_pass_on_exit_code_0(cluster, tmp_path):
    jobs = {"a": f"trap 'exit 0' TERM; {GATE}", "b": {"script": "true", "gpus": 1}}
    root = project(tmp_path, jobs, "slurm: {directives: ['--begin=now+{gpus}hours']}")
    with background(root, *SLURM, prefix=cluster.prefix) as running:
        until(lambda: is_up(root, "a") and len(cluster.jobs()) == 2)
        cluster.call("scancel", *cluster.jobs())
        assert running.wait(60) == 1
    assert statuses(root) == {"a": "cancelled", "b": "cancelled"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_restart_reattaches(cluster, tmp_path, number):
    root = project(tmp_path, {"a": GATE, "b": f"{GATE}; exit 5"})
    with background(root, *SLURM, prefix=cluster.prefix) as first:
        until(lambda: is_up(root, "a", "b"))
        first.send_signal(number)
        first.wait(60)
    assert list(cluster.jobs().values()) == ["RUNNING"] * 2
    # As if specgen had died between sbatch and noting the job's number.
    record = root / "out/m.b/running.json"
    record.write_text(record.read_text().replace("slurm_job", "unread"))
    with background(root, *SLURM, prefix=cluster.prefix) as second:
        until(lambda: (root / "said").read_text().count("reattached") == 2)
        (root / "open").touch()
        assert second.wait(60) == 1
    assert (statuses(root), starts(root)) == ({"a": "passed", "b": "failed"}, 2)


def test_secrets_are_masked_while_the_job_runs(cluster, tmp_path):
    root = project(tmp_path, {"a": f"set -x; HF_TOKEN=hidden-1; set +x; {GATE}"})
    with background(root, *SLURM, prefix=cluster.prefix) as running:
        until(lambda: is_up(root, "a") and "HF_TOKEN=********" in log(root, "a"))
        assert not [path for path in root.glob("out/m.a/job.*") if "hidden" in path.read_text()]
        (root / "open").touch()
        assert running.wait(60) == 0


def test_a_restart_replaces_a_job_whose_script_changed(run, cluster, tmp_path):
    root = project(tmp_path, {"a": GATE})
    with background(root, *SLURM, prefix=cluster.prefix) as first:
        until(lambda: is_up(root, "a"))
        first.kill()
    assert run(project(root, {"a": "echo new"})).status == 0
    assert log(root, "a").startswith("new") and cluster.jobs() == {}
    assert results(root)["a"]["attempts"] == 1


def test_a_controller_that_is_away_for_a_while_costs_nothing(cluster, tmp_path):
    root = project(tmp_path, {"a": GATE, "b": "echo >> starts"}, "slurm: {max_queued: 1}")
    with background(root, *SLURM, prefix=cluster.prefix) as running:
        until(lambda: is_up(root, "a"))
        cluster.stop("controller")
        try:
            until(lambda: "trying again" in (root / "said").read_text())
        finally:
            cluster.start_controller()
        until(lambda: "answers again" in (root / "said").read_text())
        (root / "open").touch()
        assert running.wait(90) == 0
    assert starts(root) == 2


@pytest.mark.parametrize("arrives", ['SBATCH "$@" > /dev/null', ":"])
def test_a_job_runs_once_if_the_answer_of_sbatch_is_lost(run, tmp_path, arrives):
    wrapper = f"""
        #!/bin/sh
        [ -e asked ] && exec SBATCH "$@"
        touch asked; {arrives}
        echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv" >&2
        exit 1
    """
    files = {"bin/sbatch": wrapper.replace("SBATCH", program("sbatch"))}
    root = project(tmp_path, {"a": "echo >> starts"}, files=files)
    (root / "bin/sbatch").chmod(0o755)
    assert run(root, PATH=f"{root}/bin:{os.environ['PATH']}").status == 0
    assert (starts(root), results(root)["a"]["attempts"]) == (1, 1)


def test_a_cluster_that_does_not_schedule_gpus_is_not_asked_for_any(run, tmp_path):
    job = {"script": "true", "gpus": 9}
    assert run(project(tmp_path, {"a": job}, "slurm: {directives: [--gres=none]}")).status == 0


def test_jobs_that_slurm_has_forgotten_are_judged_by_what_they_left(tmp_path):
    jobs = {"ok": GATE, "bad": f"{GATE}; exit 5", "cut": f"trap 'exit 0' TERM; {GATE}"}
    root = project(tmp_path, jobs)
    with running_cluster() as first, background(root, *SLURM, prefix=first.prefix) as running:
        until(lambda: is_up(root, *jobs))
        running.kill()
        first.call("scancel", submitted(root, "cut"))
        until(lambda: len(first.jobs()) == 2)
        (root / "open").touch()
        until(lambda: not first.jobs())
    with running_cluster() as second, background(root, *SLURM, prefix=second.prefix) as running:
        assert running.wait(60) == 1
    assert statuses(root) == {"ok": "passed", "bad": "failed", "cut": "cancelled"}
    assert (results(root)["bad"]["exit_code"], starts(root)) == (5, 3)


def test_a_rendered_script_is_submitted_by_hand(cluster, specgen, tmp_path):
    comment = 'it\'s #1 "a\\b" $HOME'
    settings = {"account": "team", "partition": "short", "directives": [f"--comment={comment}"]}
    job = {"script": "[ $NODE_RANK = 0 ] || exit 4; sleep 100", "nodes": 2, "time_limit": 61}
    root = project(tmp_path, {"a": job | {"gpus": 3}}, json.dumps({"slurm": settings}))
    assert specgen(root, "render", "--target", "slurm", "--out", "scripts").status == 0
    number = cluster.call("sbatch", "--parsable", "scripts/m.a.sbatch", cwd=root).stdout.strip()
    until(lambda: not cluster.jobs())
    shown = cluster.call("scontrol", "show", "job", number).stdout
    for fact in ("ExitCode=4:0", "Account=team", "Partition=short", "TimeLimit=00:02:00"):
        assert fact in shown
    assert "NumNodes=2" in shown and "gpu:3" in shown and f"Comment={comment}" in shown


@pytest.mark.skipif(not os.environ.get("SPECGEN_TEST_SLOW"), reason="set SPECGEN_TEST_SLOW=1")
def test_a_time_limit(run, tmp_path):
    """Slurm counts in minutes, and looks twice a minute."""
    job = {"script": "trap 'exit 0' TERM; sleep 300 & wait", "time_limit": 5}
    root = project(tmp_path, {"a": job})
    assert run(root).status == 1
    assert statuses(root) == {"a": "timeout"}
