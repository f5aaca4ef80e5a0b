"""Misspells one key in each recipe and script of a checkout, and counts the findings on that line.

    python benchmarks/planted_keys.py CHECKOUT [--source DIR]

The checkout is NeMo-RL's or Megatron-Bridge's. The typos go into a temporary copy of its HEAD.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from specgen.frameworks.registry import claim_file
from specgen.project.project import open_project
from specgen.validate.targets import project_scripts

KEYS = {
    ".py": r"(?m)^    cfg\.\w+\.([a-z_]{6,}) = ",
    ".yaml": r"(?m)^ +([a-z_]{6,}): \S",
    ".sh": r"(?m)^ +[\"']?[a-z_]+(?:\.\w+)*\.([a-z_]{6,})=",
}
STARTS = re.compile(
    r"(?m)^[^#\n]*(?:training/run_recipe|examples/(?:nemo_gym/)?run_(?!eval)\w+)\.py"
)


def plant(path, text, chance):
    """Return the text with one letter of a key dropped or doubled, and the key's line."""
    is_launch = STARTS.search(text) if path.endswith(".sh") else claim_file(path, text)
    keys = list(re.finditer(KEYS[Path(path).suffix], text)) if is_launch else []
    if not keys:
        return text, None
    key = chance.choice(keys)
    at = chance.choice([at for at in range(*key.span(1)) if text[at] != "_"])
    return text[:at] + text[at] * chance.choice([0, 2]) + text[at + 1 :], text.count(
        "\n", 0, at
    ) + 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout")
    options, more = parser.parse_known_args()
    chance, planted = random.Random(1), set()
    with tempfile.TemporaryDirectory() as folder:
        archive = ["git", "-C", options.checkout, "archive", "HEAD", "*.py", "*.sh", "*.yaml"]
        tar = subprocess.check_output([*archive, "tests/*.*", ":!*.png", ":!*.json"])
        subprocess.run(["tar", "x", "-C", folder], input=tar, check=True)
        for path in project_scripts(open_project(Path(folder))):
            text, line = plant(path, Path(folder, path).read_text(), chance)
            # A typo in a parent would hide those of its children, so only some files get one.
            if line and chance.random() < 0.5:
                Path(folder, path).write_text(text)
                planted.add((path, line))
        command = [sys.executable, "-m", "specgen", "-C", folder, "validate", "--format=json"]
        files = sorted(path for path, _ in planted)
        report = json.loads(subprocess.run([*command, *more, *files], capture_output=True).stdout)
    missed = planted - {(each["path"], each["line"]) for each in report["diagnostics"]}
    for path, line in sorted(missed):
        print(f"missed {path}:{line}")
    for suffix, count in Counter(Path(path).suffix for path, _ in planted).items():
        print(f"{suffix}: {count - sum(p.endswith(suffix) for p, _ in missed)} of {count} caught")


if __name__ == "__main__":
    main()
