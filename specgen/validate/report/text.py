"""A report for people. Findings are ordered by what they cost, and a summary follows."""

from __future__ import annotations

import re
from collections import Counter

from specgen.core.diagnostics import Diagnostic, Unchecked
from specgen.core.grouping import grouped
from specgen.core.wording import listing, plural, printable
from specgen.frameworks.aspects import ALL_RULES, NOT_CHECKED
from specgen.output.terminal import Paint, finding
from specgen.shell.rules.unfollowed import UNKNOWN_TRAINER
from specgen.validate.report.launches import launch_lines
from specgen.validate.report.report import Report

_FEW_WARNINGS = 12
_MOST_OF_A_KIND = 10
_MOST_REASONS = 2
_PLAIN_WORD = re.compile(r"(?<!\S)[a-z]+(?![^\s,:])")


def as_text(report: Report, paint: Paint, *, everything: bool) -> str:
    """Show errors, then warnings on what runs. The rest is counted, unless `everything` is set."""
    warnings = [each for each in report.diagnostics if each.severity == "warning"]
    live = [each for each in warnings if not each.inactive]
    inactive = [each for each in warnings if each.inactive]
    if everything or (not report.whole and len(warnings) <= _FEW_WARNINGS):
        live, inactive = live + inactive, []
    brief = len(live) > _FEW_WARNINGS and not everything
    blocks = [finding(each, report.root, paint) for each in report.errors + ([] if brief else live)]
    if brief:
        blocks.append(_in_brief(live, 1 if report.whole else _MOST_OF_A_KIND, paint))
    closing = [
        *_by_assertion(report.errors),
        *_counted(inactive),
        *(_all_unchecked(report.unchecked) if everything else _other_unchecked(report)),
        *map(printable, launch_lines(report.launches)),
        summary(report, paint),
    ]
    return "\n\n".join([*blocks, "\n".join(closing)])


def _in_brief(warnings: list[Diagnostic], most: int, paint: Paint) -> str:
    """Give one line each to the first `most` warnings of a kind. The rarest rule comes first."""
    lines = []
    for rule, own in sorted(
        grouped((w.rule, w) for w in warnings).items(), key=lambda p: len(p[1])
    ):
        # The wording tells the kinds of one rule apart, and a common kind must not hide a rare one.
        kinds = grouped((tuple(_PLAIN_WORD.findall(each.message)), each) for each in own).values()
        rest = f"; --rule {rule} lists them" if max(map(len, kinds)) > most else ""
        lines.append(f"{paint(f'warning[{rule}]', 'yellow')} in {plural(len(own), 'place')}{rest}")
        for kind in sorted(kinds, key=len):
            lines += (printable(f"  {each.span}: {each.message}") for each in kind[:most])
            if len(kind) > most:
                lines[-1] += paint(f" (and {len(kind) - most:,} like it)", "dim")
    return "\n".join(lines)


def _counted(inactive: list[Diagnostic]) -> list[str]:
    if not inactive:
        return []
    rules = Counter(each.rule for each in inactive).most_common()
    named = listing((f"{count:,} {rule}" for rule, count in rules), 3)
    count = plural(len(inactive), "warning")
    return [f"{count} on disabled jobs and unused files ({named}); --verbose lists them"]


def _by_assertion(errors: list[Diagnostic]) -> list[str]:
    """Count the errors of each assertion in the source.

    One new assertion can be behind many errors. Each ends with a note that gives its place.
    """
    groups: dict[str, list[Diagnostic]] = {}
    for each in errors:
        if each.rule == "source-assertion" and (span := each.related[-1].span):
            groups.setdefault(f"{span.path}:{span.line}", []).append(each)
    lines = []
    for place, group in groups.items():
        if len(group) > 1:
            jobs = {job for each in group for job in each.jobs}
            stops = f", which stop {plural(len(jobs), 'job')}" if jobs else ""
            lines.append(printable(f"the check at {place} causes {len(group)} errors{stops}"))
    return lines


def _all_unchecked(unchecked: list[Unchecked]) -> list[str]:
    groups = grouped(((each.path, each.reason), each) for each in unchecked)
    return list(map(_unchecked_line, groups.values()))


def _other_unchecked(report: Report) -> list[str]:
    """List the most common reasons among those that the lines about launches do not count."""
    counted = {gap.reason for each in report.launches for gap in each.gaps}
    groups: dict[str, list[Unchecked]] = {}
    for each in report.unchecked:
        if each.rule not in (NOT_CHECKED.id, UNKNOWN_TRAINER.id) and each.reason not in counted:
            groups.setdefault(each.reason, []).append(each)
    ordered = sorted(groups.values(), key=lambda group: -len(group))
    lines = list(map(_unchecked_line, ordered[:_MOST_REASONS]))
    if rest := len(ordered) - len(lines):
        lines[-1] += f"; --verbose lists {plural(rest, 'more reason')}"
    return lines


def _unchecked_line(group: list[Unchecked]) -> str:
    paths = {each.path for each in group}
    where = group[0].path if len(paths) == 1 else plural(len(paths), "file")
    rules = dict.fromkeys(
        each.rule for each in group if each.rule not in (ALL_RULES, NOT_CHECKED.id)
    )
    parts = (f"not checked in {where}", listing(rules, 1000) if rules else "", group[0].reason)
    return printable(": ".join(filter(None, parts)))


def _megatron(report: Report) -> str:
    """Name the release and the source, if any launch runs on Megatron."""
    if not any(each.megatron for each in report.launches):
        return ""
    release = f"; Megatron Core {report.release.name}, {report.release.origin}"
    if not report.checked_megatron:
        return release
    if report.source is None:
        return f"{release}; built-in rules only, --megatron-source DIR adds Megatron's own"
    folder = report.source / "megatron"
    shown = folder.relative_to(report.root) if folder.is_relative_to(report.root) else folder
    return f"{release}; source read from {printable(str(shown))}/"


def _sources(report: Report) -> str:
    if not report.sources:
        return ""
    if "source read from" in _megatron(report) and len(report.sources) > 1:
        return f" and {len(report.sources):,} other places"
    return printable(f"; source read from {listing(report.sources, 3)}")


def summary(report: Report, paint: Paint) -> str:
    errors = len(report.errors)
    counts = [
        paint(plural(errors, "error"), "red" if errors else "green"),
        plural(len(report.diagnostics) - errors, "warning"),
    ]
    extras = {"ignored": report.ignored, "in the baseline": report.baselined}
    counts += [f"{count:,} {label}" for label, count in extras.items() if count]
    scope = plural(report.files, "file") + (
        f" and {plural(report.jobs, 'job')}" if report.jobs else ""
    )
    line = f"{', '.join(counts)} ({scope}{_megatron(report)}{_sources(report)})"
    if fixable := sum(each.fixable for each in report.diagnostics):
        line += f"; --fix repairs {fixable:,}"
    if report.stale:
        fixed = plural(report.stale, "finding")
        line += f"\nthe baseline holds {fixed} now fixed; --update-baseline drops them"
    return line
