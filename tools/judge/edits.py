"""Megatron-LM's test configs, and random edits of them that know nothing of specgen's rules."""

from __future__ import annotations

import argparse
import random
import re
from pathlib import Path
from typing import Any

import yaml

GPUS = 8
_NUMBERS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 64)
_FRACTIONS = (0.0, 1e-4, 0.01, 0.5, 1.0, 2.0)
_SIZES = [
    f"--{kind}-parallel-size"
    for kind in ("tensor-model", "pipeline-model", "expert-model", "expert-tensor", "context")
]
# These read files, reach other programs, or end the run without refusing anything.
_LEFT_ALONE = re.compile(
    "--help|--yaml-cfg|--use-checkpoint-args|msc|--inprocess|-ft-|--run-workload|--rl-|-rl-|otel"
)
Case = dict[str, Any]


def base_cases(source: Path) -> list[Case]:
    """The configs that train a GPT or a hybrid model, with a folder for each variable."""
    hybrid = next((path.name for path in sorted(source.glob("pretrain_[hm]*.py"))), "")
    entries = {"gpt": "pretrain_gpt.py", "moe": "pretrain_gpt.py", "hybrid": hybrid}
    cases = []
    for path in sorted(source.glob("tests/functional_tests/test_cases/*/*/model_config.yaml")):
        config = yaml.load(re.sub(r"\$\{\w+\}", "data", path.read_text()), yaml.BaseLoader)
        args, entry = config.get("MODEL_ARGS"), entries.get(path.parts[-3])
        plain = isinstance(args, dict) and all(isinstance(each, str) for each in args.values())
        trains = config.get("MODE", "pretraining") == "pretraining"
        if entry and plain and trains and not any(map(_LEFT_ALONE.search, args)):
            env, name = config.get("ENV_VARS") or {}, str(path.relative_to(source))
            cases.append({"path": name, "entry": entry, "env": env, "args": args})
    return cases


def command_line(case: Case) -> list[str]:
    """The words that Megatron-LM's own harness makes of a config."""
    words = []
    for flag, value in case["args"].items():
        text = re.sub(r"""[\\'"]""", "", value)
        values = text[1:-1].split() if re.fullmatch(r"\[[^]]+\]", text) else [text]
        words += [flag] if value in ("true", "") else [flag, *values]
    return words


def editable(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    return [
        action
        for action in parser._actions
        if action.nargs == 0 or action.choices or action.type in (int, float)
        if not _LEFT_ALONE.search(action.option_strings[0])
    ]


def edited(base: Case, actions: list[argparse.Action], chance: random.Random) -> Case:
    """One to three changes: a flag is removed, added, or given another value."""
    args = dict(base["args"])
    given = [action for action in actions if action.nargs != 0 and action.option_strings[0] in args]
    for _ in range(chance.randint(1, 3)):
        kind = chance.random()
        action = chance.choice(given if kind > 0.8 else actions)
        if kind < 0.2:
            del args[chance.choice(list(args))]
        elif kind < 0.3:
            args[chance.choice(_SIZES)] = str(chance.choice((1, 2, 4, 8)))
        elif action.nargs == 0:
            args[action.option_strings[0]] = "true"
        else:
            numbers = _FRACTIONS if action.type is float else _NUMBERS
            value = chance.choice(list(action.choices or numbers))
            args[action.option_strings[0]] = str(getattr(value, "name", value))
    changes = {flag: args.get(flag) for flag in base["args"] | args}
    edit = {flag: value for flag, value in changes.items() if value != base["args"].get(flag)}
    return base | {"args": args, "edit": edit}
