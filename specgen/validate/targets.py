"""What the paths given to `validate` stand for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Literal

from specgen.files.text import text_or_empty
from specgen.frameworks.registry import claim_file
from specgen.project.project import Project
from specgen.project.settings import FILE_NAMES
from specgen.suite.inventory import is_config, is_golden
from specgen.suite.suite import Suite

Kind = Literal["settings", "recipe", "config", "golden", "script"]
_SHELL_SUFFIXES = (".sh", ".bash", ".slurm", ".sbatch", ".sub")
YAML_SUFFIXES = (".yaml", ".yml")
LAUNCH_FILE_SUFFIXES = (*YAML_SUFFIXES, ".py")
_SUFFIXES = (*YAML_SUFFIXES, ".json", *_SHELL_SUFFIXES)


def files_under(project: Project, paths: Iterable[str]) -> dict[str, bool]:
    """Each file, and whether it was named itself rather than through its folder."""
    files: dict[str, bool] = {}
    for path in paths:
        if not os.path.isdir(project.root / path):
            files[path] = True
            continue
        for folder, folders, names in os.walk(project.root / path):
            folders[:] = sorted(
                name for name in folders if name[0] != "." and name != "node_modules"
            )
            for name in sorted(names):
                if name.endswith(_SUFFIXES) or (name.endswith(".py") and "recipes" in folder):
                    files.setdefault(project.relative(os.path.join(folder, name)), False)
    return files


def is_script(project: Project, path: str) -> bool:
    """Whether the file is a shell script, or a framework's own file that states a launch."""
    if path.endswith(LAUNCH_FILE_SUFFIXES):
        return bool(claim_file(path, text_or_empty(project.root / path)))
    if path.endswith(_SUFFIXES):
        return path.endswith(_SHELL_SUFFIXES)
    return bool(re.match(r"#!.*\b(ba)?sh\b", text_or_empty(project.root / path)))


def kind_of(suite: Suite, path: str) -> Kind | None:
    """Tell what a file is, by the project's patterns, or else by its name and its text."""
    project = suite.project
    if path in FILE_NAMES:
        return "settings"
    if path in suite.recipes or path in suite.broken:
        return "recipe"
    if is_script(project, path):
        return "script"
    name = os.path.basename(path)
    if path.endswith(".json"):
        return "golden" if name.startswith("golden_values") or is_golden(suite, path) else None
    if name.startswith("model_config.") or is_config(suite, path):
        return "config"
    if path.endswith(YAML_SUFFIXES):
        text = text_or_empty(project.root / path)
        if re.search(r"(?m)^MODEL_ARGS\w*:", text):
            return "config"
        if re.search(r"(?m)^spec:", text) and re.search(r"(?m)^(products?|format_version):", text):
            return None if is_for_jet(project, path) else "recipe"
    return None


def is_for_jet(project: Project, path: str) -> bool:
    """Before Megatron-LM had its own parser, JET read its recipes, and evaluated Python in them."""
    tests, in_recipes, _ = path.partition("/jet_recipes/")
    tools = project.root / tests / "python_test_utils"
    return bool(in_recipes) and tools.is_dir() and not (tools / "jet").is_dir()


def project_scripts(project: Project) -> list[str]:
    """The files that `scripts` in specgen.yaml selects: tracked ones, where git can tell."""
    patterns = project.settings.scripts
    if not patterns:
        return []
    from pathspec import GitIgnoreSpec

    from specgen.files import git

    try:
        files = git.tracked_files(project.root)
    except git.GitError:
        files = []
    matching = GitIgnoreSpec.from_lines(patterns).match_files(files or files_under(project, ["."]))
    return sorted(path for path in map(str, matching) if project.exists(path))
