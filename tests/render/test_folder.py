"""`render` loses nothing that a person wrote."""

import pytest

from tests.golden.samples import JOB, project
from tests.support import commit_all, write_tree

RENDER = ("render", "--out", "out")
ONLY_B = (*RENDER, "--test-case=b", "--prune")


@pytest.fixture
def script(specgen, tmp_path):
    specgen(project(tmp_path, cases=("a", "b")), *RENDER)
    return tmp_path / f"out/{JOB}.sh"


def as_released(script):
    script.write_text(script.read_text().rpartition("# specgen checksum")[0])


@pytest.mark.parametrize("edit", ["echo mine", "{}echo mine", "set -x\n{}"])
def test_an_edited_script_is_neither_replaced_nor_pruned(specgen, tmp_path, script, edit):
    script.write_text(edited := edit.format(script.read_text()))
    result = specgen(tmp_path, *RENDER)
    assert (result.status, f"out/{JOB}.sh was written or edited" in result.stderr) == (1, True)
    assert (specgen(tmp_path, *ONLY_B).status, script.read_text()) == (0, edited)


@pytest.mark.parametrize("released", [False, True])
def test_a_copy_is_not_pruned(specgen, tmp_path, script, released):
    if released:
        as_released(script)
    copy = script.with_name("debug.sh")
    copy.write_bytes(script.read_bytes())
    specgen(tmp_path, *ONLY_B)
    assert (script.exists(), copy.exists()) == (False, True)


def test_an_untouched_script_is_replaced_whatever_its_line_ends(specgen, tmp_path, script):
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    assert specgen(tmp_path, *RENDER, "--lightweight").status == 0
    assert (len(list(script.parent.iterdir())), "MODE:-true" in script.read_text()) == (2, True)


@pytest.mark.parametrize("own_template", [False, True])
def test_a_script_without_a_checksum_is_set_aside(specgen, tmp_path, script, own_template):
    if own_template:
        files = {"specgen.yaml": "templates: mine", "mine/job.sh.j2": "echo {{ lightweight }}\n"}
        specgen(write_tree(tmp_path, files), *RENDER)
    as_released(script)
    old = script.read_text()
    assert specgen(tmp_path, *RENDER, "--check").status == 0
    assert specgen(tmp_path, *RENDER, "--lightweight").status == 0
    assert script.read_text() != old == script.with_suffix(".sh.orig").read_text()


@pytest.mark.parametrize("edit", ["", "echo mine\n"])
def test_a_committed_script_without_a_checksum_needs_no_backup(specgen, tmp_path, script, edit):
    as_released(script)
    commit_all(tmp_path)
    script.write_text(script.read_text() + edit)
    assert specgen(tmp_path, *RENDER, "--lightweight").status == 0
    assert script.with_suffix(".sh.orig").exists() == bool(edit)
