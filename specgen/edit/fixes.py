"""`validate --fix`: the repairs that have one right answer. None changes what a job computes."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.core.diagnostics import Diagnostic, SpecgenError
from specgen.core.grouping import grouped
from specgen.edit import rows
from specgen.edit.draft import Draft, definition, expect_jobs
from specgen.edit.outline import Outline, Splice
from specgen.files.yaml import parse_yaml
from specgen.suite.suite import Suite


def fix(draft: Draft, findings: Sequence[Diagnostic]) -> tuple[list[Diagnostic], list[str]]:
    """Return the findings that the draft repairs, and why it leaves any file alone."""
    by_path = grouped((each.span.path, each) for each in findings if each.fixable)
    fixed, refusals = [], []
    for path, found in by_path.items():
        try:
            _fix_file(draft, path, found)
            fixed += found
        except SpecgenError as error:
            draft.discard(path)
            refusals.append(f"{error.span or path}: {error.message}")
    return fixed, refusals


def _fix_file(draft: Draft, path: str, found: Sequence[Diagnostic]) -> None:
    original = draft.open(path)
    repeated = [each for each in found if each.rule == "duplicate-key"]
    outline, names = original, set()
    values = {outline.offset(each.span) for each in found if each not in repeated}
    keys = {at for each in repeated for at in _repeats(outline, outline.offset(each.span), values)}
    # From the end, so that each edit leaves the places of the next ones as they are.
    for at in sorted(keys | values, reverse=True):
        *_, parent, part = outline.around(at)
        if at in keys:
            outline = outline.spliced(outline.delete_key(parent, part))
        elif parent.kind == "list":
            names.add(part.text)
        else:
            text = outline.text[part.start : part.end]
            outline = outline.spliced(Splice(part.start, part.end, f"[{text}]"))
    outline = _own_entries(outline, names)
    if len(repeated) < len(found):
        before = Suite(draft.project(), None, [path])
        draft.put(outline)
        expect_jobs(((definition(job), job) for job in before.jobs), draft.suite([path]).jobs)
    elif parse_yaml(outline.text, path).root.data == parse_yaml(original.text, path).root.data:
        draft.put(outline)
    else:
        raise original.refusal(0, "the repair would change a value")


def _repeats(outline: Outline, at: int, edited: set[int]) -> list[int]:
    """The keys to delete. The last stays, whose value is in effect, or the first of equal ones."""
    *_, mapping, repeated = outline.around(at)
    pairs = [(key, value) for key, value in mapping.pairs() if key.text == repeated.text]
    same = len({outline.text[value.start : value.end] for _, value in pairs}) == 1
    same = same and not any(pairs[-1][1].start <= each < pairs[-1][1].end for each in edited)
    return [key.start for key, _ in (pairs[1:] if same and not mapping.flow else pairs[:-1])]


def _own_entries(outline: Outline, names: set[str]) -> Outline:
    """Start a new entry at each of these test cases."""
    while cuts := [
        (entry, index)
        for entry in rows.entries(outline.root)
        if (cases := entry.get("test_case"))
        for index, case in enumerate(cases.children)
        if index and case.text in names
    ]:
        outline = rows.split(outline, cuts[0][0], "test_case", cuts[0][1], marked=False)
    return outline
