"""Disables and enables jobs by changing their scope, such as `mr` to `mr-broken` and back."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from specgen.core.diagnostics import SpecgenError
from specgen.edit import rows
from specgen.edit.draft import Draft, definition, expect_jobs, job_key, repeat_refusal, repeats
from specgen.edit.outline import Outline, Splice, walk
from specgen.edit.placed import PlacedJob, placed_jobs
from specgen.files.nodes import Scalar
from specgen.files.yaml import Extent
from specgen.project.settings import Scopes
from specgen.recipes.ids import job_id
from specgen.recipes.job import Job
from specgen.recipes.recipe import default_cadence
from specgen.recipes.selection import Selection, select
from specgen.suite.suite import Suite

_INHERITED = " (from spec)"
"""In a reason, it says that `disable` added the row's `scope` key."""


def _forms(scopes: Scopes) -> list[tuple[str, str]]:
    """What each of the project's patterns puts before and after a scope."""
    matches = (re.fullmatch(r"([\w.-]*)\*([\w.-]*)", each) for each in scopes.disabled)
    return [(each[1], each[2]) for each in matches if each and (each[1] or each[2])]


def _enabled_form(scope: str, scopes: Scopes) -> str | None:
    for before, after in _forms(scopes):
        if scope.startswith(before) and scope.endswith(after):
            stem = scope.removeprefix(before).removesuffix(after)
            # Of `mr-temp-disabled`, only `mr` is a scope.
            known = (each for each in scopes.vocabulary or () if f"{stem}-".startswith(f"{each}-"))
            return max(known, key=len, default=stem)
    return None


def disabled_jobs(suite: Suite, selection: Selection) -> list[Job]:
    """The disabled jobs that match, by their scope and id as they are or as they would be."""
    scopes = suite.project.settings.scopes
    jobs = [job for job in suite.select({}, include_disabled=True) if job.disabled]
    forms = [(form, job) for job in jobs for form in _both_forms(job, scopes)]
    owners = {id(form): job for form, job in forms}
    found = select(
        [form for form, _ in forms],
        selection,
        scopes,
        lambda form: suite.flags(owners[id(form)]),
        include_disabled=True,
    )
    return list({(job := owners[id(form)]).id: job for form in found}.values())


def _both_forms(job: Job, scopes: Scopes) -> list[Job]:
    """The job as it is and as it would be. Both get the cadence that it would run in."""
    scope = _enabled_form(job.scope or "", scopes)
    if not (job.scope and scope):
        return [job]
    spec = dict(job.spec)
    if "cadence" not in job.sources:
        spec["cadence"] = default_cadence(scope)
    id = job.id.replace(job.scope, scope)
    if job.id == job_id(job.sources, job.variant, [], job.name):  # It may end in a checksum.
        id = job_id({**job.sources, "scope": Scalar(scope, True, "")}, job.variant, [], job.name)
    twin = job._replace(id=id, spec={**spec, "scope": scope})
    return [job._replace(spec=spec), twin]


def disable(draft: Draft, suite: Suite, jobs: Sequence[Job], reason: str) -> list[Job]:
    """Disable the jobs by the project's first pattern with a `*`, and return the new jobs."""
    if not (forms := _forms(suite.project.settings.scopes)):
        hint = 'add `scopes: {disabled: ["*-broken"]}` to specgen.yaml'
        raise SpecgenError("the project does not say how a disabled scope is written", hint=hint)
    for job in jobs:
        if job.scope is None:
            message = f"{job.id} has no scope, so it cannot be disabled"
            raise SpecgenError(message, job.span, rule="unsafe-edit")
        if why := suite.harness.why_not_disable(job):
            raise SpecgenError(
                f"{job.id} cannot be disabled", job.span, hint=why, rule="unsafe-edit"
            )
    scopes = {job.id: str(job.scope).join(forms[0]) for job in jobs}
    return _rescope(draft, suite, scopes, " ".join(reason.split()))


def enable(draft: Draft, suite: Suite, jobs: Sequence[Job]) -> list[Job]:
    """Enable the jobs, and return the new jobs."""
    scopes = {}
    for job in jobs:
        if (scope := _enabled_form(job.scope or "", suite.project.settings.scopes)) is None:
            message = f"`{job.scope}` does not say which scope {job.id} had"
            hint = "write the scope here by hand"
            raise SpecgenError(message, job.origin("scope"), hint=hint, rule="unsafe-edit")
        scopes[job.id] = scope
    return _rescope(draft, suite, scopes, None)


def _rescope(
    draft: Draft, suite: Suite, scopes: Mapping[str, str], reason: str | None
) -> list[Job]:
    jobs = [job for job in suite.jobs if job.id in scopes]
    for path in dict.fromkeys(job.recipe for job in jobs):
        own = {job_key(job): scopes[job.id] for job in jobs if job.recipe == path}
        dropped = {each.job.id for each in suite.dropped}
        outline = _Rescoping(draft, own, dropped, reason).edit(draft.open(path))
        draft.put(outline if reason else rows.rejoined(outline))
    after = draft.suite()
    changed = {job.id: definition(job, scope=scopes[job.id]) for job in jobs}
    expect_jobs(((changed.get(j.id) or definition(j), j) for j in suite.jobs), after.jobs)
    edited = [job for job in after.jobs if definition(job) in changed.values()]
    if reason is None:
        was, now = repeats(jobs, suite), repeats(edited, after)
        enabled = {definition(job): job for job in edited}
        for job in jobs:
            if now[(new := enabled[changed[job.id]]).id] > was[job.id]:
                raise repeat_refusal(new, job.origin("scope"))
    return edited


class _Rescoping:
    """The edit of one recipe. Without a reason, it enables."""

    def __init__(
        self, draft: Draft, scopes: Mapping[str, str], dropped: set[str], reason: str | None
    ) -> None:
        self._draft, self._scopes, self._dropped, self._reason = draft, scopes, dropped, reason

    def _is_selected(self, each: PlacedJob) -> bool:
        return job_key(each.job) in self._scopes

    def edit(self, outline: Outline) -> Outline:
        """Split entries until no scope is shared with a job that is not meant, then rewrite."""
        while True:
            groups = self._groups(outline)
            mixed = (at for at, group in groups.items() if not all(map(self._is_selected, group)))
            if (at := next(mixed, None)) is None:
                break
            outline.refuse_anchors(outline.around(at))
            outline = self._split(outline, groups[at], at)
        return outline.spliced(*self._splices(outline, groups))

    def _groups(self, outline: Outline) -> dict[int, list[PlacedJob]]:
        """The jobs by the place of their scope, or of their row if that must get its own."""
        by_scope: dict[int, list[PlacedJob]] = {}
        for each in placed_jobs(self._draft, outline):
            if "scope" in each.job.sources and each.job.id not in self._dropped:
                by_scope.setdefault(outline.offset(each.job.origin("scope")), []).append(each)
        groups: dict[int, list[PlacedJob]] = {}
        spec = outline.root.get("spec")
        for at, group in by_scope.items():
            # A disabled scope in `spec` would also disable the rows that are added later.
            whole = not self._reason and all(map(self._is_selected, group))
            inherited = not whole and spec in outline.around(at)
            for each in group:
                groups.setdefault(each.row.start if inherited else at, []).append(each)
        return {at: group for at, group in groups.items() if any(map(self._is_selected, group))}

    def _split(self, outline: Outline, group: Sequence[PlacedJob], at: int) -> Outline:
        """Split an entry, if possible between a value with selected jobs and one without."""
        cuts = []
        for entry in rows.entries(outline.root):
            for key, values in rows.axes(entry):
                kinds = (
                    (index, {self._is_selected(each) for each in group if each.uses(value)})
                    for index, value in enumerate(values.children)
                )
                for (_, left), (index, right) in pairwise(each for each in kinds if each[1]):
                    if left != right or len(left) > 1:
                        cuts.append((left == right, entry, key, index))
        if not cuts:
            raise outline.refusal(
                at, "this row cannot be split from the jobs that are not selected"
            )
        _, entry, key, index = min(cuts, key=lambda cut: cut[0])
        return rows.split(outline, entry, key, index, marked=True)

    def _splices(self, outline: Outline, groups: Mapping[int, list[PlacedJob]]) -> Iterator[Splice]:
        lines: dict[int, list[str]] = {}
        for at, ((job, row, _), *_) in groups.items():
            old, new = str(job.scope), self._scopes[job_key(job)]
            *outer, value = outline.around(at)
            owner = row if at == row.start else [e for e in outer if e.kind == "mapping"][-1]
            line = outline.line_start((value if owner is outline.root.get("spec") else owner).start)
            reasons = outline.text[rows.reasons_start(outline, line) : line]
            labels = lines.setdefault(line, [])
            if at == row.start:
                labels.append(old + _INHERITED)
                yield outline.set_key(row, "scope", f"[{new}]")
            elif f" {new}{_INHERITED}" in reasons and _inherits(outline, owner, new):
                labels.append(new + _INHERITED)
                (key,) = (key for key, _ in owner.pairs() if key.text == "scope")
                yield outline.delete_key(owner, key)
            else:
                labels += [old] if self._reason else [new, new + _INHERITED]
                for each in (value, *_excluded_scopes(owner, old)):
                    written = outline.text[each.start : each.end]
                    yield Splice(each.start, each.end, new.join(written.rsplit(old, 1)))
        for line, scopes in lines.items():
            yield self._comment(outline, line, list(dict.fromkeys(scopes)))

    def _comment(self, outline: Outline, line: int, scopes: list[str]) -> Splice:
        """Add the reason above the line, or take the enabled scopes out of the reasons there."""
        if self._reason:
            text = f"{outline.indent(line)}# Disabled in {', '.join(scopes)}: {self._reason}\n"
            return Splice(line, line, text)
        start, kept = rows.reasons_start(outline, line), []
        for match in rows.REASON.finditer(outline.text, start, line):
            if left := [each for each in match["scopes"].split(", ") if each not in scopes]:
                kept.append(match[0].replace(match["scopes"], ", ".join(left), 1))
        return Splice(start, line, "".join(kept))


def _excluded_scopes(entry: Extent, scope: str) -> Iterator[Extent]:
    """Where the entry's `exclude` rows name the scope. Left as they are, they stop matching."""
    for rules in filter(None, (each.get("exclude") for each in (entry, *rows.entries(entry)))):
        for named in filter(None, (rule.get("scope") for rule in walk(rules))):
            yield from (each for each in walk(named) if each.text == scope)


def _inherits(outline: Outline, row: Extent, scope: str) -> bool:
    """Whether the row keeps just this scope if its own key is deleted."""
    spec, own = outline.root.get("spec"), row.get("scope")
    default = spec.get("scope") if spec else None
    return bool(default and own and default.text == scope and len(own.children) == 1)
