"""Compare specgen with a real Megatron, on seeded random edits of its test configs.

    python tools/judge_edits.py SOURCE --python VENV/bin/python --count 300 --verdicts FILE

SOURCE is a Megatron-LM checkout. VENV needs torch for the CPU, triton, numpy, einops, packaging,
psutil, pyyaml, pydantic, regex, requests, click and six. This tool runs the checkout's code, which
specgen itself never does. Each edit goes through pretrain_gpt.py or the hybrid model's script, up
to the first backward pass, on the first and the last pipeline stage of 8 H100s. Tensors have only
shapes, and Transformer Engine, Apex, the Mamba kernels, the data and the tokenizer's files have
stand-ins. An edit that needs more than those is not judged. Each edit takes about one second.

If the file of --verdicts exists, specgen is compared with it again, and torch is not needed.
The tool exits 1 if specgen reports an error for an edit that Megatron accepts.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from judge.compare import compare, specgen_errors
from judge.edits import base_cases, editable, edited


def judge(source: Path, count: int, seed: int, output: Path) -> None:
    """Write a verdict for each of `count` edits. This part runs in the Python that has torch."""
    from judge.trainer import load_megatron, megatron_parser, verdict

    load_megatron(source)
    actions, chance = editable(megatron_parser()), random.Random(seed)
    bases = base_cases(source)
    chance.shuffle(bases)
    judged = [verdict(base, source) for base in bases[: max(count // 5, 10)]]
    accepted = [base for base, each in zip(bases, judged, strict=False) if each["verdict"] == "ok"]
    if not accepted:
        sys.exit(f"Megatron accepts none of its own configs here: {judged[0]['message']}")
    unfinished = output.with_name(f"{output.name}.part")
    with unfinished.open("w") as lines:
        for _ in range(count):
            case = edited(chance.choice(accepted), actions, chance)
            print(json.dumps(verdict(case, source)), file=lines, flush=True)
    unfinished.replace(output)
    os._exit(0)  # Triton complains at length when Python ends in the usual way.


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("--python", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verdicts", type=Path, help="where Megatron's verdicts are kept")
    parser.add_argument("--no-source", action="store_true", help="test only the built-in rules")
    parser.add_argument("--judge", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    source = options.source.resolve()
    if options.judge:
        judge(source, options.count, options.seed, options.judge)
    with tempfile.TemporaryDirectory() as folder:
        saved = options.verdicts or Path(folder, "verdicts.jsonl")
        if not saved.exists():
            if not base_cases(source):
                parser.error(f"{source} has no configs under tests/functional_tests/test_cases")
            command = [options.python, "-B", "-Wignore", __file__, *sys.argv[1:], "--judge", saved]
            if subprocess.run(command).returncode:
                return 2
        cases = [json.loads(line) for line in saved.read_text().splitlines()]
    return int(compare(cases, specgen_errors(cases, source, not options.no_source)) > 0)


if __name__ == "__main__":
    sys.exit(main())
