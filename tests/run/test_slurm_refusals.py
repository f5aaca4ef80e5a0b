"""Answers that the test cluster cannot give: it has no accounting, and ten minutes are long."""

import os

import pytest

from specgen.run.executors import slurm
from tests.run.projects import project, results


@pytest.fixture
def refusing(tmp_path, monkeypatch):
    """A project on a Slurm whose every command fails with the given words."""
    monkeypatch.setattr(slurm, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(slurm, "_RESUBMIT_SECONDS", 0)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")

    def make(words):
        script = f"#!/bin/sh\necho >> calls\necho 'error: {words}' >&2\nexit 1\n"
        files = {f"bin/{name}": script for name in ("sbatch", "squeue", "scancel")}
        root = project(tmp_path, {"a": "true"}, files=files)
        for name in files:
            (root / name).chmod(0o755)
        return root

    return make


def test_a_controller_that_stays_away_ends_the_run_without_a_verdict(run, refusing):
    root = refusing("Unable to contact slurm controller (connect failure)")
    result = run(root, "--executor", "slurm")
    assert result.status == 2 and "the same command reattaches" in result.stderr
    assert results(root) == {} and not (root / "out/junit.xml").exists()
    assert (root / "out/m.a/running.json").exists()


def test_a_full_queue_is_tried_again_but_not_for_ever(run, refusing):
    root = refusing("QOSMaxSubmitJobPerUserLimit")
    assert run(root, "--executor", "slurm").status == 1
    assert len((root / "calls").read_text()) > 1
    assert "QOSMaxSubmitJobPerUserLimit" in results(root)["a"]["reason"]
    assert results(root)["a"]["attempts"] == 1


def test_a_machine_without_slurm_is_told_so(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run(project(tmp_path, {"a": "true"}), "--executor", "slurm")
    assert result.status == 2 and "needs sbatch" in result.stderr
