"""Answers that the test cluster cannot give: it is of release 22.05, and knows no other cluster."""

import json
import os

import pytest

from specgen.run.executors import slurm, slurm_states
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


@pytest.mark.parametrize("reason", ["InvalidAccount", "InvalidQOS", "PartitionConfig"])
def test_a_reason_that_passes_is_waited_out(run, scripted, reason):
    root = scripted([f"PENDING {reason}"] * 5 + ["RUNNING None", "COMPLETED None"])
    assert run(root, "--executor", "slurm").status == 0
    assert calls(root) == {"squeue --noheader"}


def test_a_reason_that_lasts_is_final(run, scripted, monkeypatch):
    assert slurm_states.ACCOUNT_SECONDS > 2 * 30  # Two rounds of the backfill scheduler.
    monkeypatch.setattr(slurm_states, "ACCOUNT_SECONDS", 0.1)
    root = scripted(["PENDING InvalidAccount"])
    assert run(root, "--executor", "slurm").status == 1
    assert results(root)["a"]["reason"].endswith(": InvalidAccount")
    assert "scancel --quiet 7" in calls(root)


def test_the_cluster_in_the_answer_reaches_squeue_and_scancel(run, scripted, monkeypatch):
    monkeypatch.setattr(slurm_states, "SHAPE_SECONDS", 0)
    root = scripted(["PENDING BadConstraints"], answer="7;far", cluster="far")
    assert run(root, "--executor", "slurm").status == 1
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
