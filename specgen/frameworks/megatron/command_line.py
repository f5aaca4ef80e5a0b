"""A command line with Megatron's flags, as a MegatronLaunch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from specgen.core.values import Setting
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.claim import is_pretraining
from specgen.frameworks.megatron.flags import find_flag
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron.shape import megatron_arguments
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.shell.bash.words import HOLE, Text, after, chars, is_absent, place, why_unknown
from specgen.shell.commands.command import Command, FromConfig

_MODEL = {"--num-layers", "--hidden-size", "--num-attention-heads"}
_TRAINING = {"--train-iters", "--train-samples", "--lr"}
_NAMES_A_VALUE = re.compile(
    r"[-_](?:num[-_].*|size|len|length|path|dir|file|name|key|id|port|project|group|type|model"
    r"|config|dataset|hf-checkpoint|prompt-data|ref-load)$"
)
_FLAG = re.compile(r"--[A-Za-z][\w.-]*(?==|$)")


def megatron_launch(command: Command, context: Context) -> MegatronLaunch:
    config = command.config
    return _of_config(command, config, context) if config else _of_script(command, context)


def _of_config(command: Command, config: FromConfig, context: Context) -> MegatronLaunch:
    args, opened = config.args, config.open_args
    if command.line:
        before, open_before = _beside(command.line[: config.position], command, context)
        behind, open_behind = _beside(command.line[config.position :], command, context)
        args, opened = {**before, **args, **behind}, opened or open_before or open_behind
    return MegatronLaunch(
        span=command.span,
        world=command.world,
        args=args,
        env={**config.env, **_environment(command)},
        entry=command.entry.replace(HOLE, "...") if command.entry and command.python else None,
        mode=config.mode,
        platform=config.platform,
        label=config.label,
        open_args=opened,
        open_env=config.open_env,
        layout_only=bool(config.model_elsewhere),
        model_unknown=config.model_elsewhere,
        others=lambda: (megatron_launch(other, context) for other in config.others()),
    )


def _beside(
    words: Sequence[Text], command: Command, context: Context
) -> tuple[dict[str, Setting], str]:
    """Return the flags that a job's script adds to a config's, and why there may be more."""
    flags, opened = _flags(words, chosen_release(context).release)
    if command.python:
        return {flag: _setting(values) for flag, values in flags.items()}, opened
    reason = "the job's script passes it to a program that specgen cannot read"
    return {flag: Setting((), place(values[0]), reason) for flag, values in flags.items()}, opened


def _environment(command: Command) -> dict[str, Setting]:
    return {name: _setting([value, value]) for name, value in command.env}


def _of_script(command: Command, context: Context) -> MegatronLaunch:
    replaced: list[tuple[str, Setting]] = []
    flags, opened = _flags(command.words, chosen_release(context).release, replaced)
    models = context.models
    args = {flag: _setting(words) for flag, words in flags.items()}
    if not _MODEL.intersection(flags) and not opened:
        # A script that states no model is a wrapper, whose caller supplies the rest.
        extras = (why_unknown(word) for word in command.words if is_absent(word))
        opened = next(extras, "the script's caller may add arguments" if command.forwards else "")
    entry = command.entry.replace(HOLE, "...")
    layout_only = not is_pretraining(command.entry)
    if "--num-layers" not in args and models.given:
        args = megatron_arguments(models.given) | args
    trains = is_pretraining(command.entry) or _TRAINING.intersection(flags)
    return MegatronLaunch(
        span=command.span,
        world=context.caller.completed(command.world),
        args=args,
        env=_environment(command),
        entry=entry,
        mode="pretraining" if trains else "inference",
        open_args=opened,
        replaced=tuple(replaced),
        open_env="the script's caller may export it",
        layout_only=layout_only,
        model_unknown=f"{entry.rpartition('/')[2]} may set it itself" if layout_only else "",
    )


def caller_arguments(command: Command, release: int) -> str:
    """Say why the script's caller may add arguments. They count as empty for every value."""
    for before, word in pairwise(command.line):
        is_value = _FLAG.fullmatch(chars(before)) and _takes_value(chars(before), release)
        if is_absent(word) and why_unknown(word) and not is_value:
            return why_unknown(word)
    return "the script's caller may add arguments (give them after --)" if command.forwards else ""


def flag_settings(words: Sequence[Text], release: int) -> tuple[dict[str, Setting], str]:
    """Return the setting of each flag, and why there may be more flags."""
    flags, opened = _flags(words, release)
    return {flag: _setting(values) for flag, values in flags.items()}, opened


def _flags(
    words: Sequence[Text], release: int, replaced: list[tuple[str, Setting]] | None = None
) -> tuple[dict[str, list[Text]], str]:
    """Return each flag's word followed by its values, and why there may be more flags."""
    flags: dict[str, list[Text]] = {}
    flag, opened, wanted = "", "", False
    for word in words:
        written = chars(word)
        if found := _FLAG.match(written):
            flag = found[0]
            if (earlier := flags.pop(flag, None)) and replaced is not None:
                replaced.append((flag, _setting(earlier)))
            flags[flag] = [word] if written == flag else [word, after(word, len(flag) + 1)]
            wanted = written == flag and _takes_value(flag, release)
            continue
        if written.startswith("--") and HOLE in written:
            flag, opened = "", why_unknown(word)
        elif not wanted and is_absent(word) and why_unknown(word):
            pass  # like "$@", a variable for extra arguments is empty unless the caller sets it
        elif not wanted and written == HOLE:
            opened = why_unknown(word)
        elif flag:
            flags[flag].append(word)
            if written == HOLE and _may_be_flags(word, flag, release):
                opened = why_unknown(word)
        wanted = False
    return flags, opened


def _takes_value(flag: str, release: int) -> bool:
    found = find_flag(flag, release)
    return found is None or found.takes_value


def _may_be_flags(word: Text, flag: str, release: int) -> bool:
    """Whether an unknown word may hold further flags, because the flag before it is a switch."""
    named_alike = flag.rpartition("-")[2].upper() in why_unknown(word)  # as in `--steps $STEPS`
    takes_value = named_alike or find_flag(flag, release) or _NAMES_A_VALUE.search(flag)
    return not takes_value and not is_absent(word)


def _setting(words: list[Text]) -> Setting:
    flag, *values = words
    unknown = next(filter(None, map(why_unknown, values)), "")
    texts = () if unknown else tuple(map(chars, values))
    return Setting(
        texts, place(values[0] if values else flag), unknown, attached="=" in chars(flag)
    )
