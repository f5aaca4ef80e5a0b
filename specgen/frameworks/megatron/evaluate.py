"""Runs the checks that apply to a set of arguments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import specgen.frameworks.megatron.rules  # noqa: F401  (fills FAMILIES)
from specgen.core.diagnostics import Stage
from specgen.core.sizes import Size, UnknownSize
from specgen.files.text import text_or_empty
from specgen.frameworks.megatron.arguments import GBS, AlreadyReported, Arguments
from specgen.frameworks.megatron.flags import find_flag, known_releases, release_name
from specgen.frameworks.megatron.rule_dsl import FAMILIES, Problem, RuleCheck
from specgen.frameworks.megatron.sizes import Sizes

_POLICY_RULES = ("ep-divides-dp",)
# The parser refuses these. They are marked late because the source's checks do not overrule them.
_PARSER_RULES = ("unknown-flag", "bad-value")
# Another framework has its own batches and sequences, and sets these flags itself.
_NOT_FOR_OTHER_FRAMEWORKS = frozenset(
    [
        "global-batch",
        "eval-batch",
        "interleaved-microbatches",
        "seq-cp",
        "seq-sp",
        "seq-max-position",
        "hidden-heads",
    ]
)


class RuleFailure(NamedTuple):
    check: RuleCheck
    problem: Problem

    @property
    def is_error(self) -> bool:
        return (self.problem.severity or self.check.family.rule.severity) == "error"

    @property
    def is_late(self) -> bool:
        """Whether it happens outside the start-up checks that are read from the source."""
        return self.check.late or self.problem.late or self.problem.policy

    @property
    def stage(self) -> Stage | None:
        """When Megatron stops. None for a warning or a project's policy, where it runs on."""
        if self.check.family.id in _PARSER_RULES:
            return "start-up"
        if not self.is_error or self.problem.policy:
            return None
        return "later" if self.is_late else "start-up"

    def in_guessed_release(self) -> RuleFailure:
        """Make it a warning if releases that are still in use take the same flags."""
        reason, since = self.problem.in_older_releases, self.check.since or 0
        is_new = self.is_error and since in known_releases()[-2:]
        if is_new and all(find_flag(flag, since - 1) for flag in self.flags if flag[0] == "-"):
            reason = f"{release_name(since - 1)} and older do not have this check"
        if not reason:
            return self
        hint = f"{reason}; set `megatron` in specgen.yaml"
        return self._replace(problem=self.problem._replace(severity="warning", hint=hint))

    @property
    def flags(self) -> list[str]:
        """Every flag and variable that went into the problem, the likeliest culprit first."""
        groups = (c.flags if isinstance(c, Size) else (c,) for c in self.problem.causes)
        return list(dict.fromkeys(flag for group in groups for flag in group))


def checks_for(args: Arguments, severities: Mapping[str, str]) -> tuple[RuleCheck, ...]:
    off = frozenset(rule for rule, level in severities.items() if level == "off")
    forced = frozenset(rule for rule in _POLICY_RULES if rule in severities)
    checks = _checks(args.release, bool(args.launch.layout_only), off, forced)
    if not args.launch.layout_only:
        return checks
    more = [*args.launch.further_rules, *(["global-batch"] if GBS in args.settings else [])]
    return (*checks, *(check for id in more if id not in off for check in FAMILIES[id].checks))


@cache
def _checks(
    release: int, layout_only: bool, off: frozenset[str], forced: frozenset[str]
) -> tuple[RuleCheck, ...]:
    return tuple(
        check
        for id, family in FAMILIES.items()
        if id not in off
        if not layout_only
        or id == "bad-value"
        or (family.layout and id not in _NOT_FOR_OTHER_FRAMEWORKS)
        for check in family.checks
        if check.holds_in(release) or id in forced
    )


def failures(
    args: Arguments,
    checks: Iterable[RuleCheck],
    unknown: dict[str, str] | None = None,
    blocked: list[str] | None = None,
) -> Iterator[RuleFailure]:
    """Run the checks.

    `unknown` collects, by rule, why it could not be decided. `blocked` collects the rules that need
    a value which another rule refuses.
    """
    sizes = Sizes(args)
    if not args.launch.open_args:
        given = {None, *args.settings}
        checks = [check for check in checks if check.trigger in given]
    for check in checks:
        try:
            for problem in check.run(sizes):
                if _is_reached(check, sizes):
                    yield RuleFailure(check, problem)
        except AlreadyReported:
            if blocked is not None:
                blocked.append(check.family.id)
        except UnknownSize as why:
            if unknown is not None and _may_be_reached(check, sizes):
                unknown.setdefault(check.family.id, str(why))


def _is_reached(check: RuleCheck, sizes: Sizes) -> bool:
    """Whether the launch runs the code that fails, and the source at hand still has that code."""
    if check.scope and not check.scope(sizes):
        return False
    if not check.quote or not sizes.args.program:
        return True
    path, _, words = check.quote.partition(": ")
    return words in text_or_empty(sizes.args.program.source.root / "megatron" / path)


def _may_be_reached(check: RuleCheck, sizes: Sizes) -> bool:
    try:
        return not check.scope or check.scope(sizes)
    except (UnknownSize, AlreadyReported):
        return True
