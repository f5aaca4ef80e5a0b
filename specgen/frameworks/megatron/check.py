"""Megatron's rules on one MegatronLaunch: one finding for each wrong value, with its repairs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, Unchecked
from specgen.core.sizes import Size
from specgen.frameworks.aspects import ALL_RULES, Aspect, Coverage
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.arguments import Arguments
from specgen.frameworks.megatron.config_classes import check_configs
from specgen.frameworks.megatron.evaluate import RuleFailure, checks_for, failures
from specgen.frameworks.megatron.flags import find_flag
from specgen.frameworks.megatron.installed import chosen_release, megatron_source, own_release
from specgen.frameworks.megatron.renames import dropped_flags, with_new_names
from specgen.frameworks.megatron.rule_dsl import RuleCheck
from specgen.frameworks.megatron.rules.parsing import unknown_flag_hint
from specgen.frameworks.megatron.source.findings import against_source, unread_source
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.project.ignores import is_ignored
from specgen.project.project import Project, checkout_top

_IGNORED, _WARNING, _ERROR = range(3)
_unknown_flag_hint = lru_cache(maxsize=256)(unknown_flag_hint)


def check_launch(
    launch: MegatronLaunch,
    context: Context,
    release: int | None = None,
    coverage: Coverage | None = None,
) -> list[Finding]:
    """Check a launch in the project's release and source, or else only in the given `release`."""
    if "--yaml-cfg" in launch.args:
        return [Unchecked(ALL_RULES, launch.span.path, "--yaml-cfg replaces the flags")]
    project = context.project
    args = Arguments(launch, release) if release else read_arguments(launch, context)
    _drop_defined_flags(args, context)
    args = with_new_names(args)
    if coverage:
        _claim(args, coverage)
    checks = checks_for(args, project.settings.severities)
    unknown: dict[str, str] = {}
    blocked: list[str] = []
    found = list(failures(args, checks, unknown, blocked))
    if not release and not args.program and chosen_release(context).guessed:
        found = [each.in_guessed_release() for each in found]
    from_source: list[Finding] = []
    if args.program or not launch.layout_only:
        context.used_source = bool(context.used_source or args.program)
    if args.program:
        enforced, from_source = against_source(args, found, context)
        dropped = {each.check for each in found} - {each.check for each in enforced}
        found, checks = enforced, tuple(each for each in checks if each not in dropped)
    elif (source := megatron_source(context)) and not launch.layout_only and not release:
        from_source = [unread_source(launch.span.path, source.program(launch).problem)]
    diagnostics = _root_causes(args, found, checks, context)
    passes = all(_weight(each, project) < _ERROR for each in diagnostics)
    if launch.configs and passes and not release:
        from_source += check_configs(launch, context)
    if blocked and passes:
        reason = "it needs a value that another rule refuses, and that rule gives no error here"
        unknown = dict.fromkeys(blocked, reason) | unknown
    return [
        *diagnostics,
        *from_source,
        *(Unchecked(rule, launch.span.path, why) for rule, why in unknown.items()),
    ]


def _claim(args: Arguments, coverage: Coverage) -> None:
    """Claim what the rules cover. Another framework claims its own flags and start-up itself."""
    launch, coverage.megatron = args.launch, True
    coverage.claim(Aspect.LAYOUT, Aspect.MODEL)
    if launch.layout_only and "--hidden-size" not in args.settings:
        coverage.skip(Aspect.MODEL, f"its size is not known: {launch.model_unknown}")
    if args.program:
        coverage.claim(Aspect.FLAGS, Aspect.START_UP)
    elif not launch.layout_only:
        coverage.claim(Aspect.FLAGS)
        reason = "only specgen's rules were used (--megatron-source adds Megatron's own)"
        coverage.skip(Aspect.START_UP, reason)
    if launch.open_args:
        coverage.skip(Aspect.FLAGS, f"there may be more: {launch.open_args}")


def read_arguments(launch: MegatronLaunch, context: Context) -> Arguments:
    """Parse the flags, with the parser of the project's Megatron source if the launch uses it."""
    program = None
    if (source := megatron_source(context)) and (launch.entry or not launch.layout_only):
        program = source.program(launch)
        if launch.layout_only and not (program.path and program.followed):
            program = None
    return Arguments(
        launch, chosen_release(context).release, None if program and program.problem else program
    )


def _drop_defined_flags(args: Arguments, context: Context) -> None:
    """Accept unknown flags that the checkout defines anywhere, unless the whole parser is known."""
    if args.unknown_flags and not (args.program and args.program.closed):
        from specgen.frameworks.megatron.checkout import defined_flags

        project = context.project
        own = project.root if project.found else checkout_top(project.root)
        roots = {own} if own else set()
        roots |= {args.program.source.root} if args.program else set()
        source_root = args.program and args.program.source.root
        dropped = {name for name in args.unknown_flags if find_flag(name, args.release)}
        for root in roots:
            # When Megatron renames a flag, the config field that it sets keeps the old name.
            args.unknown_flags = {
                name: each
                for name, each in args.unknown_flags.items()
                if name
                not in defined_flags(context, root, root != source_root or name not in dropped)
            }


def first_layout_error(launch: MegatronLaunch, context: Context) -> Diagnostic | None:
    if "--yaml-cfg" in launch.args:
        return None
    args = Arguments(launch, own_release(context).release)
    every = checks_for(args, context.project.settings.severities)
    checks = (check for check in every if check.family.layout)
    failure = next((each for each in failures(args, checks) if each.is_error), None)
    return failure and _diagnostic(args, failure, None, None)


def _root_causes(
    args: Arguments, found: list[RuleFailure], checks: Sequence[RuleCheck], context: Context
) -> list[Diagnostic]:
    """Report a failure, then drop those that would go away with its repair or share its place.

    A warning never hides an error, and a finding that the project ignores hides nothing.
    """
    if not context.hints:
        return [_diagnostic(args, failure, None, None) for failure in found]
    project = context.project
    diagnostics: list[Diagnostic] = []
    by_place: dict[Span, int] = {}
    by_check: dict[RuleCheck, int] = {}
    for failure in sorted(found, key=lambda failure: not failure.is_error):
        level = _weight(_diagnostic(args, failure, None, None), project, ignores=False)
        if by_check.get(failure.check, _IGNORED) >= level:
            continue
        diagnostic, fixed = _explained(args, failure, found, checks, context)
        weight = _weight(diagnostic, project)
        for check in fixed:
            by_check[check] = max(weight, by_check.get(check, _IGNORED))
        if diagnostic.span == args.launch.span or by_place.get(diagnostic.span, _IGNORED) < level:
            by_place[diagnostic.span] = max(weight, by_place.get(diagnostic.span, _IGNORED))
            diagnostics.append(diagnostic)
    return diagnostics


def _weight(diagnostic: Diagnostic, project: Project, *, ignores: bool = True) -> int:
    """Return how much a finding counts after the project's ignores and severities."""
    if ignores and is_ignored(diagnostic, project):
        return _IGNORED
    severities = project.settings.severities
    return _ERROR if severities.get(diagnostic.rule, diagnostic.severity) == "error" else _WARNING


def _explained(
    args: Arguments,
    failure: RuleFailure,
    found: list[RuleFailure],
    checks: Sequence[RuleCheck],
    context: Context,
) -> tuple[Diagnostic, set[RuleCheck]]:
    """Return the finding with its repairs, and the checks that the nearest of them would fix."""
    culprit, hint = None, failure.problem.hint
    fixed: set[RuleCheck] = set()
    if failure.check.family.layout:
        from specgen.frameworks.megatron.repair import best_change, repairs
        from specgen.frameworks.memory.rules import known_fit

        options = repairs(args, failure, checks, partial(known_fit, context))
        if options:
            fits = "fits with " + ", or ".join(option.text for option in options)
            hint = f"{fits}; {hint}" if hint else fits
        if change := next(iter(options), None) or best_change(args, failure, checks):
            culprit = next(iter(change.flags), None)
            left = {each.check for each in failures(change.apply(args), checks)}
            fixed = {each.check for each in found} - left
    elif failure.check.family.id == "unknown-flag":
        return _unknown_flag(args, failure), fixed
    return _diagnostic(args, failure, culprit, hint and hint.removeprefix("or ")), fixed


def _unknown_flag(args: Arguments, failure: RuleFailure) -> Diagnostic:
    """Report an unknown flag. One that the source has dropped is a single cause for all files."""
    flag, dropped = failure.flags[0], dropped_flags(args)
    if flag not in dropped:
        return _diagnostic(
            args, failure, None, _unknown_flag_hint(flag, args.release, args.program)
        )
    new = dropped[flag]
    hint = f"the source seems to have renamed it to {new}" if new else "the source has dropped it"
    return _diagnostic(args, failure, None, hint)._replace(cause=flag)


def _place(args: Arguments, failure: RuleFailure, culprit: str | None) -> Span:
    """Return the place of the setting to change, or of the first that is not a size of 1."""
    written = {name: setting for name in failure.flags if (setting := args.setting(name))}
    if culprit in written and isinstance(failure.problem.causes[0], Size):
        return written[culprit].span
    likely = (each for name, each in written.items() if each.words != ("1",) or name[0] != "-")
    setting = next(likely, None) or next(iter(written.values()), None)
    return setting.span if setting else args.launch.span


def _diagnostic(
    args: Arguments, failure: RuleFailure, culprit: str | None, hint: str | None
) -> Diagnostic:
    problem = failure.problem
    span = _place(args, failure, culprit)
    notes: list[Note] = []
    for cause in problem.causes:
        if isinstance(cause, Size):
            notes += cause.notes
        elif setting := args.setting(cause):
            notes.append(
                Note(" ".join([setting.spelling or cause, *setting.words])[:80], setting.span)
            )
    related = [note for note in dict.fromkeys(notes) if note.span != span or note.implied]
    return failure.check.family.rule.at(
        span,
        args.launch.labelled(problem.message),
        *related,
        hint=hint,
        severity=problem.severity,
        facts=(_fact(args, cause) for cause in problem.causes),
        stage=failure.stage,
    )


def _fact(args: Arguments, cause: Size | str) -> str:
    if isinstance(cause, Size):
        return str(int(cause))
    setting = args.setting(cause)
    return " ".join([cause, *setting.words]) if setting else cause
