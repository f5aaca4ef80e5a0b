"""Copies a test case: its model config and its entries in the recipes, but no golden."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing, suggestion
from specgen.edit import rows
from specgen.edit.draft import Draft, definition, expect_jobs, job_key, repeat_refusal, repeats
from specgen.edit.outline import Outline, Splice, walk
from specgen.edit.placed import placed_jobs
from specgen.files.yaml import Extent, dump_scalar
from specgen.recipes.job import Job
from specgen.suite.suite import Suite


class Copy(NamedTuple):
    name: str
    original: str
    model: str | None
    axes: Mapping[str, Sequence[str]]
    """The values that its rows get, such as the scopes."""
    arguments: Mapping[str, str]
    """The values that its config gets."""


def copy_test(draft: Draft, suite: Suite, copy: Copy) -> tuple[Suite, list[Job]]:
    """Return the suite as it becomes, and the new jobs."""
    jobs = _originals(suite, copy)
    for path in dict.fromkeys(job.recipe for job in jobs):
        own = {job_key(job) for job in jobs if job.recipe == path}
        draft.put(_copy_entries(draft, draft.open(path), copy, own))
    for config in dict.fromkeys(suite.files(job).config for job in jobs):
        _copy_config(draft, suite, config, copy)
    after = draft.suite()
    added = [job for job in after.jobs if job.test_case == copy.name]
    others = [job for job in after.jobs if job.test_case != copy.name]
    expect_jobs(((definition(job), job) for job in suite.jobs), others)
    counts = repeats(added, after)
    if twice := next((job for job in added if counts[job.id] > 1), None):
        raise repeat_refusal(twice, jobs[0].span)
    goldens = {after.files(job).golden for job in others} - {None}
    if shared := next((job for job in added if after.files(job).golden in goldens), None):
        message = f"the copy would share the golden {after.files(shared).golden}"
        hint = "put {test_case} in its path"
        raise SpecgenError(message, jobs[0].span, hint=hint, rule="unsafe-edit")
    return after, added


def files_to_add(suite: Suite, jobs: Sequence[Job], name: str) -> list[str]:
    """The files that the new jobs' scripts name after the test case, and that do not exist."""
    named: set[str] = set()
    for job in jobs:
        with suppress(SpecgenError):  # `validate` reports its config.
            named.update(map(suite.project.relative, suite.start(job).files))
        for module in re.findall(r"\s-m\s+(\w+\.[\w.]+)", suite.script(job) or ""):
            if not suite.project.exists(f"{module.replace('.', '/')}.py"):
                named.add(module.replace(".", "/"))
    return sorted(path for path in named if name in path and not suite.project.exists(path))


def _originals(suite: Suite, copy: Copy) -> list[Job]:
    """The jobs to copy. Where some already have a value that is asked for, only those."""
    every = suite.select({}, include_disabled=True)
    names = {job.test_case for job in every if job.test_case}
    if not re.fullmatch(r"\w[\w.-]*", copy.name, re.ASCII):
        raise SpecgenError("a test case's name has only letters, digits, `_`, `-` and `.`")
    if copy.name.lower() in map(str.lower, names):
        raise SpecgenError(f"there is a test case called {copy.name} already")
    jobs = [job for job in every if job.test_case == copy.original]
    if not jobs:
        hint = suggestion(copy.original, names)
        raise SpecgenError(f"no recipe has a test case called {copy.original!r}", hint=hint)
    models = sorted({job.model or "" for job in jobs})
    jobs = [job for job in jobs if copy.model in (None, job.model)]
    if len({job.model for job in jobs}) != 1:
        raise SpecgenError(f"choose its model with --model: {listing(models)}")
    for key, values in copy.axes.items():
        jobs = [job for job in jobs if job.text(key) in values] or jobs
    return [job for job in jobs if not job.disabled] or jobs


def _copy_entries(draft: Draft, outline: Outline, copy: Copy, ids: set[str]) -> Outline:
    meant = [each for each in placed_jobs(draft, outline) if job_key(each.job) in ids]
    names = {outline.offset(each.job.origin("test_case")) for each in meant}
    splices = []
    for at in sorted(names):
        entry = next((e for e in rows.entries(outline.root) if _holds_name(e, at)), None)
        if entry is None:
            raise outline.refusal(at, "the test case is not named in an entry of `products`")
        unused = [row for row in rows.entries(entry) if not any(e.uses(row) for e in meant)]
        splices.append(_copied(outline, entry, unused, copy.name))
    outline = outline.spliced(*splices)
    for key, values in copy.axes.items():
        own = [e.row for e in placed_jobs(draft, outline) if e.job.test_case == copy.name]
        text = f"[{', '.join(map(dump_scalar, values))}]"
        outline = outline.spliced(*(outline.set_key(row, key, text) for row in own))
    return _without_repeats(draft, outline, copy.name)


def _holds_name(entry: Extent, at: int) -> bool:
    names = entry.get("test_case")
    return names is not None and names.start <= at < names.end


def _copied(outline: Outline, entry: Extent, unused: Sequence[Extent], name: str) -> Splice:
    """Copy an entry below itself, without its comments, which are about the original."""
    outline.refuse_anchors(walk(entry))
    start, end = rows.entry_bounds(outline, entry)
    names = entry.get("test_case")
    assert names is not None
    value = dump_scalar(name) if names.kind == "scalar" else f"[{dump_scalar(name)}]"
    dropped = {at for row in unused for at in range(*outline.delete_item(row)[:2])}
    for comment in outline.comments(start, end):
        line = outline.line_start(comment.start())
        code = outline.text[line : comment.start()].rstrip()
        dropped.update(range(line + len(code), comment.end() - 1 if code else comment.end()))
    first, last, new = outline.set_key(entry, "test_case", value)
    head, tail = (
        "".join(outline.text[at] for at in part if at not in dropped)
        for part in (range(start, first), range(last, end))
    )
    if outline.parent(entry).flow:
        return Splice(end, end, f", {head}{new}{tail}")
    # Comments that are indented below the original are still a part of it.
    inner = re.compile(rf"(?: *\n)*{outline.indent(start)} +#.*\n")
    while remark := inner.match(outline.text, end):
        end = remark.end()
    return Splice(end, end, head + new + tail)


def _without_repeats(draft: Draft, outline: Outline, name: str) -> Outline:
    """Delete the copied rows that became equal when they got the same scope."""
    while True:
        placed = [each for each in placed_jobs(draft, outline) if each.job.test_case == name]
        firsts = {job_key(each.job): each for each in reversed(placed)}
        for entry in rows.entries(outline.root):
            own = [each for each in placed if each.uses(entry)]
            repeated = own and all(firsts[job_key(each.job)] is not each for each in own)
            if repeated and len(outline.parent(entry).children) > 1:
                outline = outline.spliced(outline.delete_item(entry))
                break
        else:
            return outline


def _copy_config(draft: Draft, suite: Suite, path: str | None, copy: Copy) -> None:
    name = re.escape(copy.original)
    patterns = (rf"(?<![^/]){name}(?=/[^/]*$)", rf"(?<![^\W_]){name}(?![^\W_])")
    named = next(filter(None, (re.search(each, path or "") for each in patterns)), None)
    if not (path and named):
        if copy.arguments:
            raise SpecgenError(f"{copy.original} has no model config of its own to change")
        return
    target = path[: named.start()] + copy.name + path[named.end() :]
    if os.path.lexists(suite.project.root / target):
        raise SpecgenError(f"{target} exists already")
    outline = draft.open(path)
    for flag, value in copy.arguments.items():
        block = outline.root.get("MODEL_ARGS")
        if block is None or block.kind != "mapping":
            raise outline.refusal(0, "the config has no `MODEL_ARGS` to change")
        outline = outline.spliced(*_argument_edits(outline, block, flag, value))
    draft.put(outline, target)


def _argument_edits(outline: Outline, block: Extent, flag: str, value: str) -> list[Splice]:
    """Set a flag, whose dashes may be left out. As in a recipe's `args`, null removes it."""
    keys = [key for key, _ in block.pairs()]
    if not flag.startswith("-") and keys and all(key.text.startswith("--") for key in keys):
        flag = f"--{flag}"
    if value != "null":
        return [outline.set_key(block, dump_scalar(flag), dump_scalar(value))]
    if block.get(flag) is None:
        raise SpecgenError(f"{outline.path} has no {flag} to remove")
    return [outline.delete_key(block, key) for key in keys if key.text == flag]
