"""An audit as blocks: an overview that fits one screen, and the details of each topic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from itertools import groupby

from specgen.audit.audit import Audit
from specgen.audit.coverage import STATES, FlagUse, Tally, by_state
from specgen.core.grouping import grouped
from specgen.core.wording import plural
from specgen.files.git import Commit
from specgen.output.blocks import Block, Bullets, Paragraph, Section, Styled, Table, grouped_bullets

_STATES = {
    "lost": Styled("only in tests that do not run", "red"),
    "uncompared": Styled("run, but not compared", "yellow"),
    "nowhere": Styled("in no test", "dim"),
    "release": Styled("run only by release tests", "cyan"),
    "compared": Styled("compared", "green"),
}
_SCOPES = ("Scope", "Jobs", "GPU-hours", "Compare nothing", "May fail", "Add nothing")
_COUNTS = ("Compared", "Not compared", "Disabled", "No job")
_MOST_SCOPES = 12


def headline(audit: Audit) -> str:
    jobs, flags = len(audit.running), len(audit.flags)
    text = f"{len(audit.uncompared):,} of {plural(jobs, 'enabled job')} compare nothing"
    compared = len(by_state(audit.flags, "compared"))
    return text + (f"; compared jobs pass {compared:,} of {plural(flags, 'flag')}" if flags else "")


def _overview(audit: Audit) -> list[Block]:
    rows = [
        (_STATES[state], f"{len(names):,}", "" if state in STATES[2:] else ", ".join(names[:2]))
        for state in STATES
        if (names := by_state(audit.flags, state))
    ]
    flags = Table(("Flags that are", "Count", "Such as"), rows, ["Count"])
    blocks: list[Block] = [_by_scope(audit)] if audit.running else []
    return [*blocks, flags, Paragraph(f"note: {audit.flags_from}", "dim")] if rows else blocks


def _by_scope(audit: Audit) -> Table:
    sizes = Counter(job.scope or "(none)" for job in audit.running)
    largest = {scope for scope, _ in sizes.most_common(_MOST_SCOPES)}
    scopes: dict[str, set[str]] = {}
    for job in audit.running:
        scope = job.scope or "(none)"
        scopes.setdefault(scope if scope in largest else "(others)", set()).add(job.id)
    sorts = audit.uncompared, audit.may_fail, [each.job.id for each in audit.redundant]
    rows = [
        (
            *(scope, f"{len(ids):,}", f"{sum(audit.hours[id] for id in ids):,.0f}"),
            *(f"{len(ids.intersection(sort)):,}" for sort in sorts),
        )
        for scope, ids in sorted(scopes.items())
    ]
    return Table(_SCOPES, rows, _SCOPES[1:])


def _by_reason(reasons: Mapping[str, str]) -> list[Block]:
    lists = grouped_bullets(sorted((reason, name) for name, reason in reasons.items()))
    return [each._replace(title=f"{each.title} ({len(each.items):,})") for each in lists]


def _uncompared(audit: Audit) -> Section:
    title = f"Jobs that compare nothing ({len(audit.uncompared):,})"
    return Section(title, _by_reason(audit.uncompared))


def _may_fail(audit: Audit) -> Section:
    title = f"Jobs that are allowed to fail ({len(audit.may_fail):,})"
    return Section(title, _by_reason(audit.may_fail))


def _row(name: str, tally: Tally) -> list[str | Styled]:
    counts = tally["compared"], tally["uncompared"], tally["disabled"]
    unused = tally["unused"] + tally["release"]
    return [name, _STATES[tally.state], *(f"{n:,}" if n else "" for n in (*counts, unused))]


def _by_group(rows: Mapping[str, FlagUse], noun: str) -> list[Block]:
    """Return a table for each group. Rows and groups that lost their tests come first."""
    ordered = sorted(rows.items(), key=lambda row: (STATES.index(row[1].tally.state), row[0]))
    groups = grouped((each.group, (name, each.tally)) for name, each in ordered)
    sections = []
    for group, own in groups.items():
        states = Counter(tally.state for _, tally in own)
        title = f"{group}: {states['compared']:,} of {len(own):,} compared"
        title += f", {states['lost']:,} without their tests" if states["lost"] else ""
        table = Table((noun, "Is", *_COUNTS), [_row(*each) for each in own], _COUNTS)
        sections.append((-states["lost"], Section(title, [table], "", folded=True)))
    return [section for _, section in sorted(sections, key=lambda pair: pair[0])]


def _weak_flags(audit: Audit) -> Section:
    names = [name for state in STATES[:2] for name in by_state(audit.flags, state)]
    rows = [_row(name, audit.flags[name].tally) for name in names]
    title = f"Flags whose tests do not run or compare nothing ({len(rows):,})"
    return Section(title, [Table(("Flag", "Is", *_COUNTS), rows, _COUNTS)] if rows else [])


def _flags(audit: Audit) -> Section:
    return Section(f"Flags, by group ({len(audit.flags):,})", _by_group(audit.flags, "Flag"))


def _choices(audit: Audit) -> Section:
    rows = {
        f"{name} {choice}": each._replace(tally=tally)
        for name, each in audit.flags.items()
        for choice, tally in each.choices.items()
    }
    compared = len(by_state(rows, "compared"))
    title = f"Choices other than the default ({compared:,} of {len(rows):,} compared)"
    return Section(title, _by_group(rows, "Choice"))


def _redundant(audit: Audit) -> Section:
    hours = sum(each.gpu_hours for each in audit.redundant)
    title = (
        f"Jobs that add nothing to their scope ({len(audit.redundant):,}, {hours:,.0f} GPU-hours)"
    )
    rows = [(job.id, f"{hours:,.1f}", closest.id) for job, hours, closest in audit.redundant]
    advice = "Review each before you remove it: it may be the only test of three values together."
    table = Table(("Job", "GPU-hours", "Closest job"), rows, ["GPU-hours"])
    return Section(title, [Paragraph(advice), table] if rows else [])


def _disabled(audit: Audit) -> Section:
    lists: list[Block] = []
    for commit, group in groupby(audit.disabled, lambda each: each.commit):
        items = [f"{job.id}  # {said}" if said else job.id for job, _, said in group]
        age = f" for {plural(_days(commit), 'day')}," if commit else ""
        lists.append(Bullets(f"{plural(len(items), 'job')}{age}{_since(commit)}", items))
    oldest = audit.disabled[0].commit if audit.disabled else None
    age = f", the oldest for {plural(_days(oldest), 'day')}" if oldest else ""
    return Section(f"Disabled jobs ({len(audit.disabled):,}{age})", lists)


def _days(commit: Commit) -> int:
    return max(0, (date.today() - date.fromisoformat(commit.date)).days)


def _since(commit: Commit | None) -> str:
    if commit is None:
        return " with no known commit"
    return f" since {commit.date}, {commit.id[:10]}: {commit.subject}"


def _idle(audit: Audit) -> Section:
    reasons = {each.name: each.reason for each in audit.idle}
    return Section(f"Test cases that run nowhere ({len(audit.idle):,})", _by_reason(reasons))


def _identical(audit: Audit) -> Section:
    lists = [Bullets(plural(len(paths), "config"), paths) for paths in audit.identical]
    return Section(f"Sets of identical configs ({len(lists):,})", lists)


def _old_goldens(audit: Audit) -> Section:
    lists = grouped_bullets(
        (f"{platform or 'no platform'}: {image_file} is new{_since(commit)}", path)
        for platform, path, _, image_file, commit in audit.old_goldens
    )
    count = len({each.path for each in audit.old_goldens})
    return Section(
        f"Goldens older than their container image ({count:,})",
        [
            e._replace(title=f"{plural(len(e.items), 'golden')} of {e.title}", most=10)
            for e in lists
        ],
    )


TOPICS: dict[str, Callable[[Audit], Section]] = {
    "compares-nothing": _uncompared,
    "may-fail": _may_fail,
    "weak-flags": _weak_flags,
    "redundant": _redundant,
    "disabled": _disabled,
    "run-nowhere": _idle,
    "identical": _identical,
    "old-goldens": _old_goldens,
    "choices": _choices,
    "flags": _flags,
}


def _contents(audit: Audit) -> list[Block]:
    """List the topics that have details, each with the option that shows them."""
    sections = {name: topic(audit) for name, topic in TOPICS.items()}
    rows = [(each.title, f"--show {name}") for name, each in sections.items() if each.blocks]
    return [Table(("", ""), rows)] if rows else []


def audit_blocks(audit: Audit, topics: Sequence[str], output_format: str) -> list[Block]:
    """Return the report on `topics`. Without any, a page has all, and a terminal their list."""
    asked: list[Block] = [TOPICS[name](audit) for name in dict.fromkeys(topics)]
    gaps = [Paragraph(f"not checked: {reason}") for reason in audit.unchecked]
    if output_format == "text":
        return [*(asked or [*_overview(audit), *_contents(audit)]), *gaps]
    too_long = ("flags", "choices") if output_format == "markdown" else ()
    every = (TOPICS[name](audit)._replace(folded=True) for name in TOPICS if name not in too_long)
    return [*_overview(audit), *gaps, *(asked or [each for each in every if each.blocks])]
