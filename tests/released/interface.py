"""What a program that follows the manual can rely on, as lists of names.

To record a release, copy `project` into a folder named after it and run this file with that
release installed: `python tests/released/interface.py tests/released/VERSION`. Only the newest
release keeps its interface.json. Stored files are kept for every release.
"""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

import specgen
from specgen.cli.main import cli

BENCH = "echo '{\"seconds\": 1.5}'"
GOLDEN = "golden_values/cpu/a/dev_cpu.json"
JSON_COMMANDS = {
    "expand": [],
    "validate": ["--no-baseline"],
    "layout": ["test_cases/gpt/sweep/model_config.yaml"],
    "layout --suggest": ["test_cases/gpt/wrong/model_config.yaml"],
    "plan": [],
    "plan --why": ["a", "--label", "quick"],
    "diff": ["HEAD"],
    "run": ["--model", "cpu", "--gpus", "0", "--out", "out"],
    "golden compare": ["--model", "cpu", "--results", "out"],
    "triage": ["--model", "cpu", "--results", "out"],
    "golden update": ["--model", "cpu", "--results", "out", "--dry-run"],
    "golden calibrate": [GOLDEN, GOLDEN.replace("/a/", "/b/")],
    "golden diff": [],
    "golden prune": [],
    "ab": ["--base", BENCH, "--head", BENCH, "--rounds", "5", "--out", "ab"],
    "audit": [],
    "cover": [],
}


def call(root, *arguments):
    command = [sys.executable, "-m", "specgen", *arguments]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def options(command=cli, name="specgen"):
    """Each command, option and choice, as it is typed."""
    yield name
    for option in command.params:
        for word in option.opts if isinstance(option, click.Option) else ():
            yield f"{name} {word}" + ("" if option.is_flag else " VALUE")
            yield from (f"{name} {word}={each}" for each in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from options(command.get_command(context, word), f"{name} {word}")


def python_api():
    for name in specgen.__all__:
        yield name
        if callable(value := getattr(specgen, name)):
            for position, each in enumerate(inspect.signature(value).parameters.values()):
                by_name = each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
                default = "" if each.default is each.empty else f"={each.default!r}"
                yield f"{name}({'*' if by_name else position}: {each.name}{default})"


def key_paths(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("--"):  # A trainer's flag is data, and no name of specgen's.
                yield f"{path}.{key}"
                yield from key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{path}[]")


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def json_keys(root):
    """After a commit and some edits, so that every report has something to say."""
    identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.invalid"]
    for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "suite"]):
        subprocess.run(["git", *words], cwd=root, check=True)
    edit(root / GOLDEN, "15.5", "15.75")
    edit(root / "test_cases/gpt/sweep/model_config.yaml", "0.0001", "0.0002")
    edit(root / "test_cases/gpt/wrong/model_config.yaml", "size: 32", "size: $BATCH")
    edit(root / "test_cases/recipes/gpt.yaml", "[dev, lts]", "[dev, next]")
    shutil.copy(root / GOLDEN, root / "golden_values/cpu/a/old_cpu.json")
    for name, arguments in JSON_COMMANDS.items():
        if name == "cover" and not any(root.glob("test_cases/recipes/*.lock")):
            continue
        done = call(root, *name.split(), *arguments, "--format", "json")
        assert done.stdout, done.stderr
        yield f"{name} exits {done.returncode}"
        yield from key_paths(json.loads(done.stdout), name)


def template_lines(root):
    """The project's templates use every variable, filter and block."""
    call(root, "render", "--test-case", "a", "--target", "slurm", "--out", "rendered")
    (script,) = (root / "rendered").iterdir()
    marks = r"# (cpu\.a|None|True|environment of)|#SBATCH --comment"
    return [line for line in script.read_text().splitlines() if re.match(marks, line)]


def interface(project, scratch):
    root = Path(shutil.copytree(project, Path(scratch, "project")))
    listed = re.findall(r"(?m)^([a-z0-9-]+) +(?:error|warning) ", call(root, "explain").stdout)
    parts = {
        "options": options(),
        "python": python_api(),
        "rules": listed,
        "job ids": call(root, "expand", "--format", "ids").stdout.split(),
        "templates": template_lines(root),
        "json": json_keys(root),
    }
    return {part: sorted(set(names)) for part, names in parts.items()}


def is_documented(key_path, manual):
    """Whether the manual shows each key of a path, such as `jobs[].spec`, as code."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    return set(key_path.replace("[]", "").split(".")[1:]) <= set(re.findall(r"[\w-]+", code))


def record(release):
    """Write the interface, and one of each kind of file that users keep."""
    project = release / "project"
    with tempfile.TemporaryDirectory() as scratch:
        names = interface(project, scratch)
        manual = " ".join(page.read_text() for page in (release.parents[2] / "docs").rglob("*.md"))
        names["json"] = [each for each in names["json"] if is_documented(each, manual)]
        (release / "interface.json").write_text(json.dumps(names, indent=1) + "\n")
        root = Path(shutil.copytree(project, Path(scratch, "stored")))
        call(root, "validate", "--update-baseline")
        call(root, "render", "--test-case", "a", "--out", "rendered")
        call(root, "run", *JSON_COMMANDS["run"])
        call(root, "ab", *JSON_COMMANDS["ab"])
        # Logs and the page hold this machine's paths, and no command reads them.
        for pattern in ("out/report.html", "out/.*", "ab/.*", "out/*/job.log"):
            for path in list(root.glob(pattern)):
                path.unlink()
        shutil.rmtree(root / "ab/ab-logs")
        for name in set(os.listdir(root)) - set(os.listdir(project)):
            (release / "stored").mkdir(exist_ok=True)
            shutil.move(root / name, release / "stored" / name)


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
