"""A command line with Megatron's flags, as a Launch."""

from __future__ import annotations

import re
from collections.abc import Sequence

from specgen.frameworks.hf_config import Models
from specgen.frameworks.launch import Launch, Setting, World
from specgen.frameworks.megatron.flags import find_flag
from specgen.shell.bash.words import HOLE, Text, after, chars, is_absent, known, place, why_unknown
from specgen.shell.commands.find import Start, is_pretraining
from specgen.shell.commands.world_size import grid_world

_SLIME = ("--actor-num-nodes", "--actor-num-gpus-per-node")
_MODEL = {"--num-layers", "--hidden-size", "--num-attention-heads"}
_TRAINING = {"--train-iters", "--train-samples", "--lr", *_SLIME}
_FLAG = re.compile(r"--[A-Za-z][\w.-]*(?==|$)")


def megatron_launch(start: Start, release: int, models: Models, fallback: World | None) -> Launch:
    flags, opened = _flags(start.words, release)
    args = {flag: _setting(words) for flag, words in flags.items()}
    if not _MODEL.intersection(flags) and not opened:
        # A script that states no model is a wrapper, whose caller supplies the rest.
        extras = (why_unknown(word) for word in start.words if is_absent(word))
        opened = next(extras, "the script's caller may add arguments" if start.forwards else "")
    world, layout_only = start.world, ""
    if any(flag in flags for flag in _SLIME):
        nodes, gpus = (flags.get(flag, ())[1:2] for flag in _SLIME)
        world = grid_world(
            nodes[0] if nodes else None, gpus[0] if gpus else known("8", start.span), _SLIME
        )
        layout_only = "the script does not state it"
    elif not is_pretraining(start.entry):
        layout_only = f"{start.entry.rpartition('/')[2].replace(HOLE, '...')} may set it itself"
    if "--num-layers" not in args and models.given:
        args = models.given.megatron_arguments() | args
    trains = is_pretraining(start.entry) or _TRAINING.intersection(flags)
    return Launch(
        framework="megatron",
        span=start.span,
        world=fallback if world.size is None and fallback else world,
        args=args,
        env={name: _setting([value, value]) for name, value in start.env},
        entry=start.entry.replace(HOLE, "..."),
        mode="pretraining" if trains else "inference",
        open_args=opened,
        open_env="the script's caller may export it",
        layout_only=layout_only,
    )


def is_slime(launch: Launch) -> bool:
    return any(flag in launch.args for flag in _SLIME)


def _flags(words: Sequence[Text], release: int) -> tuple[dict[str, list[Text]], str]:
    """Each flag's word followed by its values, and why there may be more flags."""
    flags: dict[str, list[Text]] = {}
    flag, opened, wanted = "", "", False
    for word in words:
        written = chars(word)
        if found := _FLAG.match(written):
            flag = found[0]
            flags.pop(flag, None)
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
        wanted = False
    return flags, opened


def _takes_value(flag: str, release: int) -> bool:
    found = find_flag(flag, release)
    return found is None or found.takes_value


def _setting(words: list[Text]) -> Setting:
    flag, *values = words
    unknown = next(filter(None, map(why_unknown, values)), "")
    texts = () if unknown else tuple(map(chars, values))
    return Setting(texts, place(values[0] if values else flag), unknown)
