"""Finds the folder that holds a Python package which a project runs on."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files import reads
from specgen.files.nodes import Scalar, elements
from specgen.files.text import text_or_empty
from specgen.project.project import Project, checkout_top

OFF = "none"
PIN_FILES = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "requirements/*.txt"),
    "uv.lock",
)
_SKIPPED = {"node_modules", "site-packages", "__pycache__", "unit_tests", "venv"}
_OWN_ENVIRONMENTS = (".venv", "venv")
_ACTIVE_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX")
_DISTRIBUTIONS = {"swift": "ms-swift", "megatron": "megatron-core"}


class Located(NamedTuple):
    """A folder of Python packages."""

    root: Path
    stated: bool
    """Whether the user named it."""
    installed: bool = False
    """Whether it belongs to a virtual environment."""


def source_folders(project: Project, asked: Sequence[str]) -> list[Located]:
    """Return the folders in which packages are looked for, in turn.

    They are `asked` (--source), `sources` in specgen.yaml, the checkout, its submodules, the
    project's virtual environment and the active one.
    """
    named: list[tuple[str, Path, Span | None]] = [
        (each, Path(os.path.abspath(each)), None) for each in asked
    ]
    for node in elements(project.settings.root.get("sources")):
        if isinstance(node, Scalar):
            named.append((node.text, project.root / os.path.expanduser(node.text), node.span))
    folders: list[Located] = []
    for written, root, span in named:
        if not root.is_dir():
            hint = "name a checkout, an unpacked wheel or a site-packages folder"
            raise SpecgenError(f"the source {written} is not a folder", span, hint=hint)
        inside = _installed(root) or _with_src(Path(os.path.normpath(root)))
        folders += (Located(each, stated=True) for each in inside)
    folders += (Located(f, False) for each in _candidates(project.root) for f in _with_src(each))
    environments = [project.root / name for name in _OWN_ENVIRONMENTS]
    environments += map(Path, filter(None, map(os.environ.get, _ACTIVE_ENVIRONMENTS)))
    for environment in dict.fromkeys(environments):
        folders += (Located(each, False, installed=True) for each in _installed(environment))
    return folders


def locate_source(
    project: Project, folders: Sequence[Located], package: str, file: str, asked: str | None
) -> Located | None:
    """Find the first of the folders whose `package` holds `file`.

    For Megatron, `asked` (--megatron-source) and its key in specgen.yaml come first.
    """
    if package == "megatron" and (stated := asked or project.settings.root.text("megatron_source")):
        return None if stated.lower() in (OFF, "false") else _stated(project, stated, asked)
    found = (each for each in folders if reads.is_file(each.root / package / file))
    fitting = next((each for each in found if fits_pin(project, each, package)), None)
    return fitting or _own_copy(project, package, file)


def _own_copy(project: Project, package: str, file: str) -> Located | None:
    """Return the one subfolder in which a checkout keeps a copy of another project."""
    paths = project.glob(f"*/{package}/{file}") if checkout_top(project.root) else []
    folders = [project.root / Path(path).parts[0] for path in paths]
    copies = [each for each in folders if not (each / "__init__.py").exists()]
    return Located(copies[0], stated=False) if len(copies) == 1 else None


def fits_pin(project: Project, folder: Located, package: str) -> bool:
    """Whether the jobs may run on this copy. An environment may hold another release."""
    if not folder.installed:
        return True
    name = _DISTRIBUTIONS.get(package, package)
    installed = installed_version(folder.root, name)
    pin = installed and pinned_version(project, name)
    return not pin or re.sub(r"(\.0)+$", "", pin) == re.sub(r"(\.0)*(\+.*)?$", "", installed)


def installed_version(folder: Path, name: str) -> str:
    found = next(folder.glob(f"{name.replace('-', '_')}-[0-9]*.dist-info"), None)
    return found.stem.partition("-")[2] if found else ""


def pinned_version(project: Project, name: str) -> str:
    """Return the one release of a distribution that the project's requirements allow, if any."""
    spelt, version = re.sub("[-_]", "[-_]", name), r"(\d+(?:\.\w+)+)(?![\w.*])"
    patterns = (
        rf"^[^#\n]*?(?<![\w.-]){spelt}(?:\[[^\]\n]*\])? *===? *{version}",
        rf"^[^#\n]*?/{spelt}(?:\.git)?@v{version}",
        rf'^name = "{spelt}"\nversion = "{version}',
    )
    for path in (path for pattern in PIN_FILES for path in project.glob(pattern)):
        text = text_or_empty(project.root / path)
        if re.search(spelt, text):
            pins = {pin for each in patterns for pin in re.findall(each, text, re.MULTILINE)}
            if pins:
                return str(pins.pop()) if len(pins) == 1 else ""
    return ""


def python_files(root: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each Python file under a folder, up to a limit."""

    def paths() -> Iterator[Path]:
        for folder, folders, files in os.walk(root):
            folders[:] = [name for name in folders if name[0] != "." and name not in _SKIPPED]
            yield from (Path(folder, name) for name in files if name.endswith(".py"))

    for path in islice(paths(), limits.CHECKOUT_FILES):
        with suppress(OSError):
            yield path.name, path.read_bytes()


def _with_src(folder: Path) -> list[Path]:
    return [folder, folder / "src"] if (folder / "src").is_dir() else [folder]


def _installed(environment: Path) -> list[Path]:
    """Return a virtual environment's site-packages, and the folders of its editable installs."""
    folders = []
    for site in sorted(environment.glob("lib/python3*/site-packages"))[-1:]:
        lines = "\n".join(map(text_or_empty, sorted(site.glob("*.pth")))).splitlines()
        for finder in sorted(site.glob("__editable__*_finder.py")):
            mapping = re.search(r"(?m)^MAPPING.*", text_or_empty(finder))
            lines += map(os.path.dirname, re.findall(r": '([^']*)'", mapping[0] if mapping else ""))
        folders += [
            site,
            *(Path(line) for line in lines if line[:1] == "/" and os.path.isdir(line)),
        ]
    return folders


def _stated(project: Project, stated: str, asked: str | None) -> Located:
    root = Path(os.path.abspath(stated if asked else project.root / stated))
    if not (root / "megatron").is_dir():
        hint = f"name the folder that holds `megatron`, or give `{OFF}` to read no source"
        span = None if asked else project.settings.root.values["megatron_source"].span
        raise SpecgenError(f"{stated} holds no `megatron` package", span, hint=hint)
    return Located(root, stated=True)


def _candidates(root: Path) -> Iterator[Path]:
    above, top = [root, *root.parents], checkout_top(root) or root
    yield from above[: above.index(top) + 1]
    for submodule in _submodules(top):
        yield submodule
        yield from _submodules(submodule)


def _submodules(folder: Path) -> list[Path]:
    text = text_or_empty(folder / ".gitmodules")
    return [folder / path for path in re.findall(r'(?m)^\s*path\s*=\s*"?(.+?)"?\s*$', text)]
