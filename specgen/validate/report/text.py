"""A report for people. Errors come last, next to the summary, where the eye lands."""

from __future__ import annotations

from collections import Counter

from specgen.core.diagnostics import Diagnostic, Unchecked
from specgen.core.wording import listing, plural, printable
from specgen.output.terminal import Paint, finding
from specgen.validate.report.report import Report

_FEW_WARNINGS = 12
_MOST_REASONS = 3


def as_text(report: Report, paint: Paint, *, everything: bool) -> str:
    """Unless `everything` is asked for, many warnings are only counted."""
    warnings = [each for each in report.diagnostics if each.severity == "warning"]
    counts = Counter(each.rule for each in warnings)
    folded: set[str] = set()
    for rule, _ in counts.most_common():
        if (
            not everything
            and sum(n for name, n in counts.items() if name not in folded) > _FEW_WARNINGS
        ):
            folded.add(rule)
    shown = [each for each in warnings if each.rule not in folded] + report.errors
    blocks = [finding(each, report.root, paint) for each in shown]
    closing = [
        *_unchecked(report.unchecked, everything),
        *_by_rule(report, folded, paint),
        *_by_assertion(report.errors),
        summary(report, paint),
    ]
    return "\n\n".join([*blocks, "\n".join(closing)])


def _by_rule(report: Report, folded: set[str], paint: Paint) -> list[str]:
    if len(report.diagnostics) < 4:
        return []
    counts = Counter((each.severity, each.rule) for each in report.diagnostics)
    width = max(len(rule) for _, rule in counts)
    lines = []
    for (severity, rule), count in sorted(
        counts.items(), key=lambda row: (row[0][0] == "error", -row[1], row[0])
    ):
        label = paint(f"{severity:7}", "red" if severity == "error" else "yellow")
        hidden = severity == "warning" and rule in folded
        way = paint(f"list them with --rule {rule}", "dim") if hidden else ""
        lines.append(f"{count:5}  {label}  {rule:{width}}  {way}".rstrip())
    return lines


def _by_assertion(errors: list[Diagnostic]) -> list[str]:
    """One new assertion can be behind many errors. Each ends with a note that gives its place."""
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


def _unchecked(unchecked: list[Unchecked], everything: bool) -> list[str]:
    groups: dict[tuple[str, str], list[Unchecked]] = {}
    for each in unchecked:
        groups.setdefault((each.path if everything else "", each.reason), []).append(each)
    ordered = (
        list(groups.values())
        if everything
        else sorted(groups.values(), key=lambda group: -len(group))
    )
    lines = []
    for group in ordered if everything else ordered[:_MOST_REASONS]:
        paths = {each.path for each in group}
        where = group[0].path if len(paths) == 1 else plural(len(paths), "file")
        rules = listing(dict.fromkeys(each.rule for each in group), 1000 if everything else 3)
        lines.append(printable(f"not checked in {where}: {rules}: {group[0].reason}"))
    if len(ordered) > len(lines):
        rest = plural(len(ordered) - len(lines), "more reason")
        lines.append(f"not checked for {rest}; --verbose lists them")
    return lines


def _source(report: Report) -> str:
    if not report.checked_megatron:
        return ""
    if report.source is None:
        return "; built-in rules only, --megatron-source DIR adds Megatron's own"
    folder = report.source / "megatron"
    shown = folder.relative_to(report.root) if folder.is_relative_to(report.root) else folder
    return f"; source read from {printable(str(shown))}/"


def summary(report: Report, paint: Paint) -> str:
    errors = len(report.errors)
    counts = [
        paint(plural(errors, "error"), "red" if errors else "green"),
        plural(len(report.diagnostics) - errors, "warning"),
    ]
    extras = {
        "not checked": len(report.unchecked),
        "ignored": report.ignored,
        "in the baseline": report.baselined,
    }
    counts += [f"{count:,} {label}" for label, count in extras.items() if count]
    scope = plural(report.files, "file") + (
        f" and {plural(report.jobs, 'job')}" if report.jobs else ""
    )
    release = f"Megatron Core {report.release.name}, {report.release.origin}"
    line = f"{', '.join(counts)} ({scope}; {release}{_source(report)})"
    if report.stale:
        fixed = plural(report.stale, "finding")
        line += f"\nthe baseline holds {fixed} now fixed; --update-baseline drops them"
    return line
