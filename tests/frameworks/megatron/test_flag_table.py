import json
import os
import shutil
import subprocess
import sys

from specgen.frameworks.megatron.flags import TABLE, find_flag
from tests.support import REPOSITORY, write_tree

NEXT_RELEASE = {
    "megatron/core/package_info.py": "MAJOR = 0\nMINOR = 21\n",
    "megatron/training/arguments.py": """
        import argparse

        def parse_args(extra_args_provider=None):
            parser = argparse.ArgumentParser()
            parser.add_argument("--bf16", action="store_true")
            parser.add_argument("--novel", "--new", type=int, nargs="+", choices=[1, 2])
            return extra_args_provider(parser).parse_args()
    """,
}


def test_aliases_and_negations():
    assert find_flag("--persistent-save-interval", 20).name == "--save-interval"
    assert find_flag("--no-rl-partial-rollouts", 20).name == "--no-rl-partial-rollouts"
    assert find_flag("--expert-tensor-parallel-size", 9) is None


def test_the_script_adds_a_release_and_keeps_the_others(tmp_path):
    table = shutil.copy(TABLE, write_tree(tmp_path, NEXT_RELEASE))
    command = [sys.executable, REPOSITORY / "tools/update_flags.py", "--table", table]
    env = {**os.environ, "PYTHONPATH": str(tmp_path)}
    assert subprocess.run([*command, "--check"], env=env).returncode == 1
    subprocess.run(command, env=env, check=True)
    assert subprocess.run([*command, "--check"], env=env).returncode == 0
    before, after = (
        json.loads(path.read_text())["flags"] for path in (TABLE, tmp_path / TABLE.name)
    )
    assert after.pop("--novel") == [
        {
            "from": "0.21",
            "to": "0.21",
            "action": "store",
            "aliases": ["--new"],
            "type": "int",
            "nargs": "+",
            "choices": [1, 2],
        }
    ]
    before["--bf16"][-1]["to"] = "0.21"
    assert after == before


def test_a_release_numbered_1_0_comes_after_the_others(tmp_path):
    package = shutil.copytree(REPOSITORY / "specgen", tmp_path / "specgen")
    table = package / TABLE.relative_to(REPOSITORY / "specgen")
    data = json.loads(table.read_text())
    newest = data["releases"][-1]
    data["releases"].append("1.0")
    for variants in data["flags"].values():
        if variants[-1]["to"] == newest:
            variants[-1]["to"] = "1.0"
    table.write_text(json.dumps(data))
    command = [sys.executable, "-m", "specgen", "layout", "--nodes=1", "--tp=3", "--megatron=1.1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "newer than specgen knows; checked as 1.0" in done.stderr
    assert "world-size" in done.stderr
