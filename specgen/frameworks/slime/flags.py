"""The flags that slime drops, because none of its parsers has them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from specgen.core.diagnostics import Finding
from specgen.core.wording import nearest
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.megatron.checkout import defined_flags
from specgen.frameworks.megatron.flags import known_releases, releases_with, spellings
from specgen.frameworks.program.rules import IGNORED_FLAG
from specgen.frameworks.slime.launch import SlimeRun
from specgen.python.stand_ins.argparse import Parser

_OF_SGLANG = ("--sglang-", "--router-")


def check_flags(
    run: SlimeRun, context: Context, root: Path, parser: Parser, coverage: Coverage
) -> Iterator[Finding]:
    """Report unknown flags. slime patches Megatron, so a flag of any release or patch may exist."""
    coverage.claim(Aspect.FLAGS)
    if run.flags.open_args:
        coverage.skip(Aspect.FLAGS, run.flags.open_args)
    for flag, setting in run.flags.args.items():
        if flag in parser.options or releases_with(flag):
            continue
        if flag.startswith(_OF_SGLANG):
            coverage.skip(Aspect.FLAGS, "specgen does not read the flags that SGLang adds")
        elif not _is_defined(flag, context, root):
            meant = nearest(flag, [*parser.options, *spellings(known_releases()[-1])], 0.8)
            hint = f"did you mean {meant}?" if meant else None
            message = f"slime has no flag {flag}, and ignores it"
            yield IGNORED_FLAG.at(setting.span, message, hint=hint, facts=[flag])


@per_context
def _patched_flags(context: Context, root: Path) -> set[str]:
    paths = context.project.glob(f"{context.project.relative(root)}/docker/**/megatron*.patch")
    text = "".join(map(context.project.read_text, paths))
    fields = re.findall(r"(?m)^\+    (\w+): ", text)
    return {*re.findall(r"--[a-z][\w-]+", text), *("--" + f.replace("_", "-") for f in fields)}


def _is_defined(flag: str, context: Context, root: Path) -> bool:
    megatron = context.source("megatron", "training/arguments.py")
    folders = dict.fromkeys([root / "slime", context.project.root])
    folders |= {megatron.root / "megatron": None} if megatron else {}
    if flag in _patched_flags(context, root):
        return True
    return any(flag in defined_flags(context, each) for each in folders)
