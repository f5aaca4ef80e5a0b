"""What each release offered still works, and what it stored still opens.

The folder of a release was written by that release. Never edit it to make a test pass.
"""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.released.interface import interface
from tests.support import REPOSITORY

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/stored"))
(NEWEST,) = (path.parent for path in Path(__file__).parent.glob("*/interface.json"))
REMOVED = set()
"""Since the newest release. Each needs its upgrade step in the changelog."""


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def root(request, tmp_path):
    for part in ("project", "stored"):
        shutil.copytree(request.param / part, tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_every_documented_name_is_still_offered(tmp_path):
    released = json.loads((NEWEST / "interface.json").read_text())
    present = interface(NEWEST / "project", tmp_path)
    gone = {name for part, names in released.items() for name in set(names) - set(present[part])}
    assert gone == REMOVED
    assert present["job ids"] == released["job ids"]
    changelog = (REPOSITORY / "CHANGELOG.md").read_text()
    assert [name for name in REMOVED if f"`{name}`" not in changelog] == []


def test_hooks_and_schemas_keep_their_names():
    hooks = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert {"specgen", "specgen-scripts"} <= {hook["id"] for hook in hooks}
    for name in ("specgen", "recipe", "model-config", "golden-values"):
        assert (REPOSITORY / f"schemas/{name}.schema.json").is_file()


def test_the_baseline_still_covers_its_finding(specgen, root):
    result = specgen(root, "validate", "--format", "json")
    assert (result.status, result.json["baselined"]) == (0, 1)
    assert specgen(root, "validate", "--no-baseline").status == 1


def test_the_results_folder_is_compared_and_gives_goldens(specgen, root):
    selection = ("--model", "cpu", "--results", "out")
    assert specgen(root, "golden", "compare", *selection).status == 0
    golden = root / "golden_values/cpu/a/dev_cpu.json"
    recorded = json.loads(golden.read_text())
    golden.unlink()
    assert specgen(root, "golden", "update", *selection, "--yes").status == 0
    assert json.loads(golden.read_text()) == recorded


def test_the_results_folder_gives_durations_and_is_resumed(specgen, root):
    assert specgen(root, "plan", "--model", "cpu", "--durations", "out").status == 0
    again = ("--model", "cpu", "--gpus", 0, "--out", "out", "--rerun-failed")
    assert specgen(root, "run", *again).status == 0
    assert not list(root.glob("out/*/job.log")), "a job that had passed was run again"


def test_the_samples_are_judged_again(specgen, root):
    result = specgen(root, "ab", "--samples", "ab", "--format", "json")
    assert result.status == 0
    assert '"seconds"' in result.stdout and '"pass"' in result.stdout


def test_a_rendered_script_can_be_rendered_again(specgen, root):
    (root / "templates/job.sh.j2").unlink()
    assert specgen(root, "render", "--test-case", "a", "--out", "rendered").status == 0
    assert specgen(root, "render", "--test-case", "a", "--out", "rendered", "--check").status == 0
