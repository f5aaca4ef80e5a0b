"""A job's shell text: its recipe's script, or a torchrun launch of its entrypoint."""

from __future__ import annotations

import shlex
from collections.abc import Mapping

from specgen.core.values import Setting
from specgen.recipes.model_config import VARIABLE


def quote_expanding(word: str) -> str:
    """One shell word in which `$VAR` and `${VAR}` expand and everything else is literal."""
    pieces, start = [], 0
    for variable in VARIABLE.finditer(word):
        if variable.start() > start:
            pieces.append(quote(word[start : variable.start()]))
        pieces.append('"${' + variable[0].strip("${}") + '}"')
        start = variable.end()
    if start < len(word) or not pieces:
        pieces.append(quote(word[start:]))
    return "".join(pieces)


def quote(word: str) -> str:
    """One literal shell word."""
    if any(character in word for character in "$`\\~"):
        # shellcheck takes these for a mistake inside single quotes.
        escaped = "".join("\\" + c if c in '$`\\"' else c for c in word)
        return "\\~" + quote(word[1:]) if word[0] == "~" else f'"{escaped}"'
    return shlex.quote(word)


def argument_lines(args: Mapping[str, Setting]) -> list[str]:
    """Each argument with its values, quoted. A key without dashes is passed as `key=value`."""
    lines = []
    for flag, setting in args.items():
        if flag.startswith("-"):
            lines.append(" ".join([quote(flag), *map(quote_expanding, setting.words)]))
        else:
            lines.append(quote_expanding(f"{flag}={' '.join(setting.words) or 'true'}"))
    return lines


def entry_module(entrypoint: str) -> str | None:
    """Return the module of an entrypoint such as `-m pkg.train`."""
    words = entrypoint.split()
    return words[1] if len(words) == 2 and words[0] in ("-m", "--module") else None


def torchrun_launch(entrypoint: str, nodes: int, ranks: int, args: Mapping[str, Setting]) -> str:
    module = entry_module(entrypoint)
    lines = [
        f"torchrun --nnodes {nodes} --nproc-per-node {ranks}",
        '--node-rank "${NODE_RANK:-0}"',
        '--master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${MASTER_PORT:-29500}"',
        f"-m {quote_expanding(module)}" if module else quote_expanding(entrypoint),
        *argument_lines(args),
    ]
    return " \\\n    ".join(lines)
