"""Compare specgen with a real Megatron, on seeded random edits of model configs.

    python tools/judge_edits.py SOURCE --python VENV/bin/python --count 300 --seed 1

SOURCE is a Megatron-LM checkout, whose test configs are edited. VENV must be able to import it:
that takes torch for the CPU, triton, numpy, packaging and pyyaml. This tool runs the checkout's
code, which specgen itself never does. Each edit goes through the parser, validate_args, the
microbatch calculator, initialize_model_parallel and the transformer's config, as rank 0 of 8 H100s
on which every optional package is new enough.

It exits 1 if specgen reports a start-up error for an edit that Megatron accepts.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

GPUS = 8
NUMBERS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 1000)
SIZES = [
    f"--{kind}-parallel-size"
    for kind in ("tensor-model", "pipeline-model", "expert-model", "context")
]
# These read files, or end the program without refusing anything.
LEFT_ALONE = ("--help", "--yaml-cfg", "--use-checkpoint-args", "--enable-msc")
Case = dict[str, Any]


def base_cases(source: Path) -> list[Case]:
    import yaml

    cases = []
    for path in sorted(source.glob("tests/functional_tests/test_cases/*/*/model_config.yaml")):
        config = yaml.load(path.read_text(), yaml.BaseLoader)
        args = config.get("MODEL_ARGS", {})
        if "--num-layers" in args and "MODE" not in config and args.keys().isdisjoint(LEFT_ALONE):
            words = {flag: str(value).replace("$", "").strip("[]") for flag, value in args.items()}
            plain = {flag: word for flag, word in words.items() if not set(word) & set(" ,\\'\"")}
            cases.append({"env": config.get("ENV_VARS") or {}, "args": plain})
    return cases


def edited(base: Case, actions: list[argparse.Action], chance: random.Random) -> Case:
    args = dict(base["args"])
    for _ in range(chance.randint(1, 4)):
        action, kind = chance.choice(actions), chance.random()
        if kind < 0.15:
            del args[chance.choice(list(args))]
        elif kind < 0.3:
            args[chance.choice(SIZES)] = str(chance.choice(NUMBERS[1:7]))
        elif action.nargs == 0:
            args[action.option_strings[0]] = "true"
        else:
            value = chance.choice(list(action.choices or NUMBERS))
            args[action.option_strings[0]] = str(getattr(value, "name", value))
    return {"env": base["env"], "args": args}


def load_megatron() -> list[argparse.Action]:
    """Import it, and pretend to have the GPUs. Returns the options that are worth editing."""
    torch = import_module("torch")
    arguments = import_module("megatron.training.arguments")
    torch.cuda.get_device_capability = lambda *_: (9, 0)
    torch.cuda.device_count = lambda: GPUS
    for name, module in list(sys.modules.items()):
        for key in list(vars(module)) if name.startswith("megatron.") else ():
            if key.startswith("is_") and key.endswith("_min_version"):
                setattr(module, key, lambda *_, **__: True)
            elif key == "get_device_arch_version":
                setattr(module, key, lambda: 9)
    parser = arguments.add_megatron_arguments(argparse.ArgumentParser())
    return [
        action
        for action in parser._actions
        if action.nargs == 0 or action.choices or action.type is int
        if not set(action.option_strings) & set(LEFT_ALONE)
    ]


def start_megatron(case: Case) -> None:
    arguments, variables, initialize = (
        import_module(f"megatron.training.{name}")
        for name in ("arguments", "global_vars", "initialize")
    )
    os.environ.update(case["env"], RANK="0", WORLD_SIZE=str(GPUS))
    sys.argv[1:] = [word for pair in case["args"].items() for word in pair if word != "true"]
    args = arguments.parse_args()
    arguments.validate_args(args, {"tokenizer_type": "GPT2BPETokenizer"})
    for name in [name for name in vars(variables) if name.startswith("_set_")]:
        setattr(variables, name, lambda *_: None)
    variables.set_global_variables(args, build_tokenizer=False)
    distributed = import_module("torch.distributed")
    store = import_module("torch.testing._internal.distributed.fake_pg").FakeStore()
    distributed.init_process_group("fake", store=store, rank=0, world_size=GPUS)
    state = import_module("megatron.core.parallel_state")
    state.create_group = state.get_nccl_options = lambda *_, **__: distributed.group.WORLD
    initialize._initialize_distributed(
        *[None] * min(3, initialize._initialize_distributed.__code__.co_argcount)
    )
    arguments.core_transformer_config_from_args(args)


def verdict(case: Case, folder: Path) -> str:
    """Where Megatron stops, or nothing. Its state is global, so each case gets a process."""
    answer = folder / "answer"
    answer.write_text("it crashed")
    if child := os.fork():
        os.waitpid(child, 0)
        return answer.read_text()
    try:
        sys.stdout = sys.stderr = (folder / "output").open("w")
        logging.disable()
        start_megatron(case)
        answer.write_text("")
    except BaseException as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        answer.write_text(f"{Path(last.filename).name}:{last.lineno}: {error!r:.140}")
    os._exit(0)


def judge(folder: Path, count: int, seed: int) -> None:
    """This part runs in the Python that has torch."""
    actions, chance = load_megatron(), random.Random(seed)
    bases = json.loads((folder / "bases.json").read_text())
    chance.shuffle(bases)
    accepted = [base for base in bases[: max(count // 5, 10)] if not verdict(base, folder)]
    if not accepted:
        sys.exit(f"Megatron accepts none of its own configs here: {verdict(bases[0], folder)}")
    cases = [edited(chance.choice(accepted), actions, chance) for _ in range(count)]
    judged = [case | {"stops": verdict(case, folder)} for case in cases]
    (folder / "cases.json").write_text(json.dumps(judged))


def specgen_errors(cases: list[Case], source: Path, folder: Path) -> dict[int, list[Case]]:
    for number, case in enumerate(cases):
        args = "".join(f"  {flag}: {json.dumps(word)}\n" for flag, word in case["args"].items())
        (folder / f"h100-{number}").mkdir()
        (folder / f"h100-{number}/model_config.yaml").write_text(
            f"TEST_TYPE: regular\nENV_VARS: {json.dumps(case['env'])}\nMODEL_ARGS:\n{args}"
        )
    files = [f"h100-{number}/model_config.yaml" for number in range(len(cases))]
    options = ["--gpus-per-node", str(GPUS), "--megatron-source", str(source), "--format", "json"]
    command = [sys.executable, "-m", "specgen", "-C", str(folder), "validate", *options, *files]
    found: dict[int, list[Case]] = {}
    for each in json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["diagnostics"]:
        if each["severity"] == "error":
            found.setdefault(int(Path(each["path"]).parent.name[5:]), []).append(each)
    return found


def compare(cases: list[Case], errors: dict[int, list[Case]]) -> int:
    """An error of a rule about the model's build or its first step cannot be judged here."""
    from specgen.frameworks.megatron.evaluate import FAMILIES

    late = {id for id, family in FAMILIES.items() if any(check.late for check in family.checks)}
    late -= {"bad-value", "unknown-flag"}
    missed = false = 0
    for number, case in enumerate(cases):
        if case["stops"] and number not in errors:
            missed += 1
            print(f"{number}: missed {case['stops']}")
        for error in [] if case["stops"] else errors.get(number, []):
            false += error["rule"] not in late
            kind = "not judged" if error["rule"] in late else "FALSE"
            print(f"{number}: {kind} {error['rule']}: {error['message']}")
    refused = sum(bool(case["stops"]) for case in cases)
    print(f"{refused - missed} of {refused} caught, {false} false errors in {len(cases) - refused}")
    return int(bool(false))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("--python", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--judge", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    source = options.source.resolve()
    if options.judge:
        sys.path.insert(0, str(source))
        judge(options.judge, options.count, options.seed)
        return 0
    if not (bases := base_cases(source)):
        parser.error(f"{source} has no configs under tests/functional_tests/test_cases")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bases.json").write_text(json.dumps(bases))
        if subprocess.run(
            [options.python, "-B", __file__, *sys.argv[1:], "--judge", name]
        ).returncode:
            return 2
        cases = json.loads((folder / "cases.json").read_text())
        return compare(cases, specgen_errors(cases, source, folder))


if __name__ == "__main__":
    sys.exit(main())
