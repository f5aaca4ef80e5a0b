"""What `golden update` and `golden diff` show of many files."""

import pytest

from tests.golden.samples import curves, falling, flat, leave, project, save
from tests.golden.test_selection import NASTY, Page
from tests.support import commit_all

CASES = [f"c{number}" for number in range(30)]
UPDATE = ("golden", "update", "--results=results", "--yes", "--accept-shift")


def path(case):
    return f"golden_values/gpt/{case}/dev_h100.json"


@pytest.fixture
def root(tmp_path):
    """The loss drifts in all, and doubles in c1. In c2 the time swings around its old mean."""
    project(tmp_path, cases=CASES)
    for case in CASES:
        save(tmp_path / path(case), curves({"lm loss": falling(), "iteration-time": flat(2.0)}))
        seconds = {step: 1.0 + step % 2 * 2 for step in range(1, 51)} if case == "c2" else flat(2.0)
        run = {"lm loss": falling(factor=2 if case == "c1" else 1.00002), "iteration-time": seconds}
        leave(tmp_path, curves(run), f"gpt.{case}.dev.mr.h100")
    commit_all(tmp_path)
    return tmp_path


def test_update_and_diff_open_with_one_screen(specgen, root):
    for command in (UPDATE, ("golden", "diff")):
        lines = specgen(root, *command).stdout.splitlines()
        assert len(lines) <= 24 and lines[0].startswith("30 goldens: 30 ")
        assert lines[2:11] == [
            "METRIC          FILES  <0.01%  <0.1%  <1%  <10%  10%+  OTHER  BEYOND TOLERANCE",
            "lm loss            30      29                       1                        1",
            "iteration-time      1                               1             not compared",
            "",
            "METRIC          AVERAGE  LARGEST          WORST FILE",
            f"lm loss            100%  +100% at step 1  {path('c1')}",
            f"iteration-time      50%  +50% at step 1   {path('c2')}",
            "",
            "moved by 10% or more where not compared: iteration-time (1 file)",
        ]
    verbose = specgen(root, "golden", "diff", "--verbose").stdout
    assert all(f"changed {path(case)}" in verbose for case in CASES)
    markdown = specgen(root, "golden", "diff", "--format=markdown").stdout
    assert markdown.index("| lm loss | 30 | 29 |") < markdown.index("<details>")


def test_every_refusal_is_named_however_many_files_there_are(specgen, root):
    for case in CASES[10:]:
        leave(root, curves({"lm loss": falling(9)}), f"gpt.{case}.dev.mr.h100")
    said = specgen(root, *UPDATE).stdout
    assert all(f"\n  {path(case)}\n" in said for case in CASES[10:])


def test_a_change_of_placeholders_alone_takes_one_line(specgen, root):
    def write(seconds):
        for case in CASES:
            save(root / path(case), curves({"lm loss": falling(), "t": seconds}))

    write({1: "nan", 2: 1.0, 3: 1.0})
    commit_all(root)
    write({2: 1.0, 3: 1.0})
    assert specgen(root, "golden", "diff").stdout.splitlines()[:3] == [
        "30 goldens: 30 changed; 30 with the same values",
        "",
        "nan placeholders removed from t (30 files)",
    ]


def test_the_page_has_an_index_and_shows_a_drift_that_the_curves_hide(specgen, root):
    specgen(root, *UPDATE)
    save(root / path("c1"), curves({"lm loss": flat(0.0), NASTY: flat(0.0)}))
    page = Page(specgen(root, "golden", "diff", "--format=html").stdout)
    links = {attributes["href"] for tag, attributes in page.tags if tag == "a"}
    assert links == {f"#{a['id']}" for _, a in page.tags if "id" in a} and len(links) == 31
    assert "script" not in [tag for tag, _ in page.tags]

    def heights(name):
        return [float(p.split(",")[1]) for p in page.having(name)[-1]["points"].split()]

    assert heights("golden") == pytest.approx(heights("actual"), abs=0.11)
    zero = float(page.having("zero")[-1]["d"].split()[1].partition("H")[0])
    assert zero - max(heights("difference")) > 40
