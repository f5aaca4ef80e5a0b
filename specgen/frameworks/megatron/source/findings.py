"""Sets what the source says about a launch against what the built-in rules say."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, Stage, Unchecked
from specgen.core.values import Setting
from specgen.core.wording import listing, suggestion
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.arguments import Arguments
from specgen.frameworks.megatron.evaluate import RuleFailure, checks_for, failures
from specgen.frameworks.megatron.flags import Flag, releases_with
from specgen.frameworks.megatron.rules.environment import gpu_generation
from specgen.frameworks.megatron.rules.parsing import BAD_VALUE, is_partial
from specgen.frameworks.megatron.sizes import WORLD
from specgen.frameworks.megatron.source.verdict import WORLD_SIZE, Question, Verdict
from specgen.frameworks.source import SOURCE_ASSERTION
from specgen.python.outcome import Refusal

_PLAIN = (None, "str", "int", "float")
_SUSPECTS = 4


def ask(args: Arguments, stage: Stage = "start-up", without: str = "") -> Verdict:
    assert args.program is not None
    return args.program.verdict(_question(args, without), stage)


@lru_cache(maxsize=1)  # Both stages ask the same.
def _question(args: Arguments, without: str) -> Question:
    assert args.program is not None
    launch, flags, others = args.launch, {}, list(args.other_flags)
    known = args.source_values | args.values
    for name, setting in args.settings.items():
        flag, value = args.flag(name), known.get(name)
        if name not in args.program.rows:
            others.append(name)
        elif flag and name != without:
            values = value if isinstance(value, list) else [value]
            words = values if flag.type in _PLAIN else list(setting.words)
            flags[name] = words if name in known else _unknown_words(flag, setting)
    env = {
        name: None if each.unknown else " ".join(each.words)
        for name, each in launch.env.items()
        if name != without
    }
    return Question(
        args.program.path,
        flags,
        others,
        env,
        bool(launch.open_args),
        bool(launch.open_env),
        launch.world.size,
        gpu_generation(launch),
    )


def _unknown_words(flag: Flag, setting: Setting) -> list[None] | None:
    """Return [None] for a path such as `${DATA}/text`, which is unknown but never empty."""
    is_path = flag.type in (None, "str") and any(re.search(r"/[\w.-]+$", w) for w in setting.words)
    return [None] if flag.takes_value and setting.unknown and is_path else None


def _is_trusted(args: Arguments) -> bool:
    return bool(args.program and args.program.is_trusted(args.launch) and not is_partial(args))


def _explains(args: Arguments, failure: RuleFailure, refusal: Refusal) -> bool:
    """Whether the two are about the same settings."""
    own = {flag for flag in failure.flags if args.setting(flag)}
    read = set(refusal.read) - {WORLD_SIZE}
    if not own:  # Something is missing, so neither can name it.
        about_gpus = WORLD in failure.flags and WORLD_SIZE in refusal.read
        return not failure.is_late and (about_gpus or not read)
    return own <= {*read, *refusal.around} or (bool(read) and read <= own)


def against_source(
    args: Arguments, found: list[RuleFailure], context: Context
) -> tuple[list[RuleFailure], list[Finding]]:
    """Return the built-in rules' failures that the source confirms, and its own findings."""
    verdict = ask(args)
    enforced = [each for each in found if _is_enforced(args, each, verdict)]
    added: list[Finding] = []
    for each in list(enforced):
        if doubt := _why_uncertain(args, each, verdict):
            enforced.remove(each)
            reason = f"{each.problem.message}, but {doubt}"
            added.append(Unchecked(each.check.family.id, args.launch.span.path, reason))
    added += _added(args, verdict, enforced, context)
    if verdict.complete and not verdict.refusals and _is_trusted(args):
        added += _after_start_up(args, enforced, context)
    return enforced, added


def _is_enforced(args: Arguments, failure: RuleFailure, verdict: Verdict) -> bool:
    """Whether a failure stands. It does unless the source is known to accept the launch."""
    if failure.is_late or not failure.is_error or not verdict.complete:
        return True
    return any(_explains(args, failure, each) for each in (*verdict.refusals, *verdict.undecided))


def _why_uncertain(args: Arguments, failure: RuleFailure, verdict: Verdict) -> str:
    """Say why a rule that the source neither confirms nor refutes may not hold in this fork."""
    if failure.is_late:
        replaced = [flag for flag in failure.flags if flag in verdict.replaced]
        is_changed = replaced and not failure.problem.policy
        return f"this Megatron changes {listing(replaced)}" if is_changed else ""
    if verdict.complete or not (failure.is_error and args.program):
        return ""
    if any(_explains(args, failure, each) for each in verdict.refusals):
        return ""
    own = [flag for flag in args.settings if flag in args.program.rows and not releases_with(flag)]
    return f"the source that reads {listing(own, 3)} was not followed in full" if own else ""


def accepts_change(before: Arguments, after: Arguments) -> bool:
    """Whether the source refuses nothing new, and nothing that involves what was changed."""
    if not _is_trusted(before):
        return True
    refusals = ask(after).refusals
    if not refusals:
        return True
    changed = {name for name, value in after.values.items() if before.values.get(name) != value}
    changed |= {WORLD_SIZE} if after.launch.world != before.launch.world else set()
    old = {each.place for each in ask(before).refusals}
    return all(each.place in old and changed.isdisjoint(each.read) for each in refusals)


def _is_new(args: Arguments, refusal: Refusal, found: list[RuleFailure], context: Context) -> bool:
    """Whether no built-in rule reports it."""
    if "off" in context.project.settings.severities.values():
        # What the project has switched off does not come back under another name.
        found = list(failures(args, checks_for(args, {})))
    errors = (each for each in found if each.is_error)
    return not any(
        set(each.flags).intersection(refusal.read) or _explains(args, each, refusal)
        for each in errors
    )


def _added(
    args: Arguments, verdict: Verdict, found: list[RuleFailure], context: Context
) -> Iterator[Finding]:
    path = args.launch.span.path
    if verdict.bad_value:
        flag, word, *choices = verdict.bad_value
        message, hint = f"{flag} cannot be {word[:60]!r}", suggestion(word, choices)
        span = args.settings[flag].span
        yield BAD_VALUE.rule.at(span, message, hint=hint, facts=[flag, word], stage="start-up")
    elif not _is_trusted(args):
        entry = args.launch.entry or "the entry script"
        reason = f"specgen cannot follow how {entry} starts Megatron"
        yield Unchecked(SOURCE_ASSERTION.id, path, f"{reason}, so the built-in rules were used")
    elif verdict.refusals:
        if _is_new(args, verdict.refusals[0], found, context):
            yield _diagnostic(args, verdict.refusals[0], "start-up", search=context.hints)
    elif verdict.gap:
        yield unread_source(path, verdict.gap)
    elif verdict.unset:
        reason = "Megatron reads an argument that nothing seems to set"
        yield Unchecked(SOURCE_ASSERTION.id, path, f"{reason}: {listing(verdict.unset, 3)}")
    elif places := [each.place for each in verdict.undecided if WORLD_SIZE not in each.read]:
        # The built-in rules already list an unknown number of GPUs.
        reason = "some checks depend on what is installed, or on a value that is not known"
        yield Unchecked(SOURCE_ASSERTION.id, path, f"{reason}: {listing(places, 3)}")


def _after_start_up(
    args: Arguments, found: list[RuleFailure], context: Context
) -> Iterator[Finding]:
    """Check the code after start-up, once no other error is left. It gives only one refusal."""
    assert args.program is not None
    launch = args.launch
    if launch.layout_only or launch.mode != "pretraining" or any(each.is_error for each in found):
        return
    if launch.open_args:
        gap = f"there may be more flags: {launch.open_args}"
    elif not args.program.followed:
        gap = "the entry script is not at hand, or cannot be followed"
    else:
        verdict = ask(args, "later")
        for refusal in verdict.refusals[:1]:
            if _is_new(args, refusal, found, context):
                yield _diagnostic(args, refusal, "later", search=context.hints)
        places = listing([each.place for each in verdict.undecided], 3) if verdict.undecided else ""
        gap = verdict.gap or (places and f"a value that is not known decides {places}")
    if gap:
        reason = f"Megatron's code after start-up was not followed in full: {gap}"
        yield Unchecked(SOURCE_ASSERTION.id, launch.span.path, reason)


def unread_source(path: str, why: str) -> Unchecked:
    reason = f"the Megatron source was not followed in full, so the built-in rules were used: {why}"
    return Unchecked(SOURCE_ASSERTION.id, path, reason)


def _is_refused(args: Arguments, stage: Stage, without: str) -> bool:
    if ask(args, without=without).refusals:
        return True
    return stage == "later" and bool(ask(args, stage, without).refusals)


def _culprit(
    args: Arguments, refusal: Refusal, stage: Stage, involved: Collection[str], trials: int
) -> str | None:
    """Return the nearest setting without which Megatron starts, or else the nearest. A size of 1
    and a value from another file come last."""

    def unlikely(name: str) -> bool:
        setting = args.setting(name)
        return not setting or setting.words == ("1",) or setting.span.path != args.launch.span.path

    ranked = sorted(involved, key=lambda name: (name not in refusal.read, unlikely(name)))
    fixes = (name for name in ranked[:trials] if not _is_refused(args, stage, name))
    if stage == "later" and not refusal.read:  # Many settings lead there, and few are to blame.
        return next(fixes, None)
    return next(fixes, ranked[0]) if len(ranked) > 1 else next(iter(ranked), None)


def _diagnostic(args: Arguments, refusal: Refusal, stage: Stage, *, search: bool) -> Diagnostic:
    assert args.program is not None
    names = (*refusal.read, *refusal.around)
    settings = {name: setting for name in names if (setting := args.setting(name))}
    written = {
        name: f"{name} {' '.join(each.words)}".strip()
        if name[0] == "-"
        else f"{name}={' '.join(each.words)}"
        for name, each in settings.items()
    }
    culprit = _culprit(args, refusal, stage, settings, _SUSPECTS if search else 0)
    others = [name for name in settings if name != culprit][: 6 if culprit else 0]
    notes = [Note(written[name][:80], settings[name].span) for name in others]
    if WORLD_SIZE in refusal.read and (world := args.launch.world).size:
        notes.append(Note(f"{world.size} GPUs = {world.origin}", world.span))
    place = Span(args.program.source.shown(refusal.path), refusal.line)
    subject = written[culprit][:80] if culprit else "this launch"
    return SOURCE_ASSERTION.at(
        settings[culprit].span if culprit else args.launch.span,
        args.launch.labelled(f"Megatron refuses {subject}: {refusal.message}"),
        *notes,
        Note("Megatron stops here", place),
        facts=[written[name] for name in settings if name in refusal.read or name == culprit],
        stage=stage,
    )
