"""Small real projects to run, and ways to watch a run."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import COMMAND, REPOSITORY, write_tree

CONFIG = "FRAMEWORK: other\nTEST_TYPE: regular\nMETRICS: [lm loss]\nMODEL_ARGS: {--lr: 1}\n"
GATE = "touch $OUTPUT_PATH/up; echo >> starts; until [ -e open ]; do sleep 0.05; done"
"""A script that waits until the project has a file called `open`."""


def project(root, jobs, settings="", files=None):
    """`jobs` maps a test case to its plain shell script, or to its spec. Ids are `m.<case>`."""
    tree = {"specgen.yaml": settings}
    for index, (case, spec) in enumerate(jobs.items()):
        spec = {"script": spec} if isinstance(spec, str) else dict(spec)
        if "script" in spec:
            spec["script"] = spec["script"].replace("{", "{{").replace("}", "}}")
        recipe = {"spec": {"model": "m", "gpus": 0, **spec}, "products": [{"test_case": [case]}]}
        tree[f"test_cases/recipes/{index:03}.yaml"] = json.dumps(recipe)
    return write_tree(root, tree | (files or {}))


def losses(*values):
    """A script that leaves these losses as its results."""
    rows = "".join(f"{step},{value}\\n" for step, value in enumerate(values, 1))
    return f"printf 'step,lm loss\\n{rows}' > \"$OUTPUT_PATH/metrics.csv\""


def golden(*values):
    steps = {str(step): value for step, value in enumerate(values, 1)}
    series = {"start_step": 1, "end_step": len(values), "step_interval": 1, "values": steps}
    return json.dumps({"lm loss": series})


def results(root, out="out"):
    """By test case, the jobs of run.json."""
    jobs = json.loads((root / out / "run.json").read_text())["jobs"]
    return {job["id"].split(".")[1]: job for job in jobs}


def statuses(root):
    return {case: job["status"] for case, job in results(root).items()}


def log(root, case):
    return (root / "out" / f"m.{case}" / "job.log").read_text()


def is_up(root, *cases):
    return all((root / "out" / f"m.{case}" / "output/up").exists() for case in cases)


def starts(root):
    return len((root / "starts").read_text())


def processes_in(root):
    """The live processes whose working folder is `root`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(entry / "cwd") == str(root) and int(entry.name) != os.getpid():
                found.append(int(entry.name))
        except OSError:
            continue
    return found


def _default_hangups():
    """The tests may themselves run under nohup."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@contextmanager
def background(root, *options, prefix=()):
    """`specgen run` as a process of its own. Its output goes to `said` beside the results."""
    command = [*prefix, *COMMAND, "-C", root, "run", "--out", "out", *map(str, options)]
    with open(root / "said", "wb") as said:
        run = subprocess.Popen(command, stdout=said, stderr=said, preexec_fn=_default_hangups)
    try:
        yield run
    except BaseException:
        (root / "open").touch()
        print((root / "said").read_text())
        raise
    finally:
        run.terminate()
        try:
            run.wait(30)
        finally:
            run.kill()


def example(root):
    """A copy of the repository's own suite."""
    shutil.copy(REPOSITORY / "specgen.yaml", root)
    for name in ("test_cases", "golden_values"):
        shutil.copytree(REPOSITORY / name, root / name)
    return root


def refresh_cycle(root, run, specgen):
    """The tiny example passes, fails with another learning rate, and passes once refreshed."""
    assert run(example(root), "--model", "tiny").status == 0
    assert list(statuses(root).values()) == ["passed", "passed"]
    config = root / "test_cases/tiny/tiny_lm/model_config.yaml"
    config.write_text(re.sub("--lr: .*", "--lr: 0.05", config.read_text()))
    failed = run(root, "--model", "tiny")
    assert failed.status == 1 and re.search(r"first, step \d+: expected", failed.stdout)
    assert statuses(root) == {"tiny_lm": "failed", "tiny_lm_resume": "passed"}
    options = ["--model", "tiny", "--results", "out", "--yes", "--accept-shift"]
    update = specgen(root, "golden", "update", *options)
    assert update.status == 0, update.stderr
    assert run(root, "--model", "tiny").status == 0
