"""Answers that the test cluster cannot give: it is of release 22.05, and knows no other cluster."""

import itertools
import json
import os
from types import SimpleNamespace

import pytest

from specgen.run.executors import slurm
from tests.run.projects import project, results

# The job runs at once, and `squeue` then tells the story in the file `story`, a line for each call.
SBATCH = """\
for word; do
  case $word in --job-name=*) echo "${word#*=}" > name;; --output=*) log=${word#*=};; esac
done
mkdir -p "$OUTPUT_PATH/.specgen"; echo 0 1 > "$OUTPUT_PATH/.specgen/exit.0"; : > "$log"
cat answer
"""
SQUEUE = """\
echo "squeue $1" >> calls
[ ! -e cluster ] || [ "$1" = "--clusters=$(cat cluster)" ] || exit 0
read -r state reason < story
[ "$(wc -l < story)" = 1 ] || sed -i 1d story
echo "CLUSTER: any"; echo "7|$state|0|0:01|$(cat name)|$reason"
"""
SCANCEL = 'echo "scancel $*" >> calls; echo CANCELLED None > story'


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "_POLL_SECONDS", (0, 0))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")

    def make(story, settings="", answer="7", **files):
        programs = {"bin/sbatch": SBATCH, "bin/squeue": SQUEUE, "bin/scancel": SCANCEL}
        programs = {name: f"#!/bin/sh\n{text}" for name, text in programs.items()}
        files |= {"story": "\n".join(story) + "\n", "answer": answer + "\n"}
        root = project(tmp_path, {"a": "true"}, settings, programs | files)
        for name in programs:
            (root / name).chmod(0o755)
        return root

    return make


def calls(root):
    return set((root / "calls").read_text().splitlines())


@pytest.mark.parametrize("reason", ["InvalidAccount", "PartitionTimeLimit"])
def test_no_reason_ends_a_job_however_long_it_lasts(run, scripted, monkeypatch, reason):
    clock = itertools.count(step=1000)
    monkeypatch.setattr(slurm, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    root = scripted([f"PENDING {reason}"] * 5 + ["RUNNING None", "COMPLETED None"])
    result = run(root, "--executor", "slurm")
    assert result.status == 0 and f"({reason}); if this lasts" in result.stderr
    assert calls(root) == {"squeue --noheader"}


@pytest.mark.parametrize(
    "words", ["Rate limit exceeded, please retry momentarily", "Connection timed out"]
)
def test_a_submission_is_tried_again_but_not_for_ever(run, scripted, monkeypatch, words):
    monkeypatch.setattr(slurm, "_RESUBMIT_SECONDS", 0)
    root = scripted(["COMPLETED None"], name="")
    refusal = f"echo 'sbatch: error: Batch job submission failed: {words}' >&2; exit 1"
    once = f"#!/bin/sh\n[ -e tried ] || {{ touch tried; {refusal}; }}\n{SBATCH}"
    (root / "bin/sbatch").write_text(once)
    assert run(root, "--executor", "slurm").status == 0
    monkeypatch.setattr(slurm, "PATIENCE_SECONDS", 0)
    (root / "tried").unlink()
    assert run(root, "--executor", "slurm").status == 1
    assert results(root)["a"]["reason"].endswith(words)


def test_the_socket_of_slurms_own_authentication_reaches_its_clients(run, scripted, monkeypatch):
    monkeypatch.setenv("SLURM_SACK_SOCKET", "sack.socket")
    root = scripted(["COMPLETED None"])
    (root / "bin/sbatch").write_text(f"#!/bin/sh\necho $SLURM_SACK_SOCKET > seen\n{SBATCH}")
    assert run(root, "--executor", "slurm").status == 0
    assert (root / "seen").read_text() == "sack.socket\n"


@pytest.mark.parametrize(
    ("cause", "status"),
    [("DUE TO TASK FAILURE ", "failed"), ("DUE TO PREEMPTION ", "failed"), ("", "cancelled")],
)
def test_a_forgotten_job_is_judged_by_the_cause_in_its_log(run, scripted, cause, status):
    root = scripted(["COMPLETED None"], name="")
    line = f"error: *** STEP 7.0 ON n1 CANCELLED AT 2026-04-29T23:36:37 {cause}***"
    (root / "bin/sbatch").write_text(f"#!/bin/sh\n{SBATCH}: > name; echo '{line}' > $log")
    run(root, "--executor", "slurm")
    assert results(root)["a"]["status"] == status


def test_the_cluster_in_the_answer_reaches_squeue_and_scancel(run, scripted):
    root = scripted(
        ["PENDING BadConstraints"], "slurm: {max_pending: 1}", answer="7;far", cluster="far"
    )
    assert run(root, "--executor", "slurm").status == 1
    assert results(root)["a"]["reason"].endswith("BadConstraints after 1s, the `slurm.max_pending`")
    assert calls(root) == {"squeue --clusters=far", "scancel --clusters=far --quiet 7"}


def test_a_job_whose_answer_was_lost_is_found_on_its_cluster(run, scripted):
    settings = "slurm: {directives: ['--clusters=near,far']}"
    root = scripted(["RUNNING None", "COMPLETED None"], settings, answer="", cluster="far")
    assert run(root, "--executor", "slurm").status == 0
    assert calls(root) == {"squeue --clusters=near", "squeue --clusters=far"}


def test_a_later_run_reattaches_on_that_cluster(run, scripted, monkeypatch):
    monkeypatch.setattr(slurm, "PATIENCE_SECONDS", 0)
    root = scripted(["COMPLETED None"], answer="7;far", cluster="far")
    working = (root / "bin/squeue").read_text()
    (root / "bin/squeue").write_text("#!/bin/sh\nexit 1\n")
    assert "`scancel --clusters=far 7`" in run(root, "--executor", "slurm").stderr
    assert json.loads((root / "out/m.a/running.json").read_text())["slurm_clusters"] == ["far"]
    (root / "bin/squeue").write_text(working)
    (root / "bin/sbatch").write_text("#!/bin/sh\nexit 1\n")
    assert run(root, "--executor", "slurm").status == 0
