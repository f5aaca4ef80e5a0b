import fcntl
import os
import struct
import sys
import termios

from specgen.output.blocks import Section, Styled, Table, as_text
from specgen.output.terminal import table

LONG = "gpt." + "long_name_" * 10


def test_a_few_long_names_do_not_widen_their_column():
    rows = [("8", name, "skip: needs 8 GPUs") for name in (*"abcd", LONG)]
    assert "\n".join(table(("GPUS", "JOB", "ACTION"), rows, right=["GPUS"])).split("\n") == [
        "GPUS  JOB  ACTION",
        *(f"   8  {name}    skip: needs 8 GPUs" for name in "abcd"),
        f"   8  {LONG}",
        "           skip: needs 8 GPUs",
    ]


def test_a_column_of_long_names_gets_a_line_of_its_own():
    rows = [("#" * 30, LONG + name, "selected") for name in "ab"]
    assert table(("TIMELINE", "JOB", "WHY"), rows) == [
        f"JOB\n  {'TIMELINE':30}  WHY",
        *(f"{LONG}{name}\n  {'#' * 30}  selected" for name in "ab"),
    ]


def test_a_long_last_word_starts_near_the_margin():
    assert table(("A", "B"), [("a", LONG * 2)])[1] == f"a  {LONG * 2}"
    assert table(("A", "B"), [("a" * 30, LONG)])[1] == f"{'a' * 30}\n    {LONG}"


def test_a_table_in_a_section_keeps_its_indent_and_colours():
    rows = [(LONG, Styled("moved to a disabled scope", "red"))]
    text = as_text([Section("", [Table(("", ""), rows)])], lambda text, style: f"<{text}>")
    assert text.split("\n") == [f"  {LONG}", "    <moved to a disabled scope>"]


def test_a_terminal_gets_its_own_width_and_a_pipe_whole_sentences(monkeypatch):
    rows = [("rule", "word " * 29 + "end")]
    assert "\n" not in table(("RULE", "SUMMARY"), rows)[1]
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    with open(ours), open(theirs, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        lines = table(("RULE", "SUMMARY"), rows)[1].split("\n")
    assert [len(line) for line in lines] == [60, 60, 44] and lines[1].startswith("      word")


def test_a_cell_that_begins_a_line_is_no_workflow_command():
    [_, row] = table(("A", "B"), [("a" * 30, f"::error::{LONG}")])
    assert row.split("\n")[1] == f"    : :error::{LONG}"
