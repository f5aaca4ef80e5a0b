"""The examples in the docs run, and print what the docs say.

A `console` block is run in a copy of the example suite, and `...` in its output matches anything.
A block after `<!-- file: PATH -->` is written to that path first. A `python` block is run too.
"""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, commit_all, program, write_tree
from tools.write_references import DOCS, pages

PAGES = [
    *(REPOSITORY / each for each in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")),
    *sorted((REPOSITORY / "docs").rglob("*.md")),
]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(REPOSITORY))


def matches(expected, printed):
    pattern = re.sub(r"(?m)^\.\.\.\n", "...", expected)
    return re.fullmatch(".*?".join(map(re.escape, pattern.split("..."))), printed, re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(console|python)", page.read_text())], ids=name
)
def test_the_examples_print_what_the_page_says(page, tmp_path):
    for folder in ("test_cases", "golden_values"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    shutil.copy(REPOSITORY / "specgen.yaml", tmp_path)
    commit_all(tmp_path)
    for path, language, text in BLOCK.findall(page.read_text()):
        if path:
            write_tree(tmp_path, {path: text.encode()})
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], cwd=tmp_path, check=True)
        elif language == "console":
            for step in re.split(r"(?m)^\$ ", text)[1:]:
                command, expected = re.split(r"(?<!\\)\n", step, maxsplit=1)
                done = subprocess.run(
                    [program("bash"), "-c", command],
                    cwd=tmp_path,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
                assert matches(expected, done.stdout), f"$ {command}\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page_but_those_of_the_commands():
    listed = [name(page) for page in PAGES[1:] if page.parent.name != "commands"]
    assert [each for each in listed if f"({each})" not in PAGES[0].read_text()] == []


def test_each_command_has_a_page_and_the_generated_parts_are_current():
    generated = pages()
    assert {*DOCS.glob("commands/*"), *DOCS.glob("reference/*")} == set(generated)
    stale = [name(page) for page, text in generated.items() if page.read_text() != text]
    assert stale == [], "run `make docs`"
