"""The files that `specgen init` writes."""

from __future__ import annotations

import os
from pathlib import Path

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.files.write import write_file
from specgen.project.settings import FILE_NAMES, detect_preset

_SUITES = Path(__file__).with_name("starter_suite")
_FOR_A_CHECKOUT = """\
# specgen knows this checkout's layout. Keys here override the preset, one by one.
preset: {preset}
rules: {{}} # rule id: error, warning or off; `specgen explain` lists them
"""


def write_starter(folder: Path, framework: str | None = None) -> list[Path]:
    """Write a suite for `framework`. Without one, a known checkout gets only its settings."""
    preset = detect_preset(folder)
    if preset == "megatron-lm" and framework:
        hint = "leave out --framework, or name a new folder"
        raise SpecgenError("this Megatron-LM checkout has a suite already", hint=hint)
    if preset and not framework:
        files = {folder / FILE_NAMES[0]: _FOR_A_CHECKOUT.format(preset=preset).encode()}
    else:
        suite = _SUITES / (framework or "megatron")
        sources = sorted(suite.rglob("*.yaml"))
        files = {folder / path.relative_to(suite): path.read_bytes() for path in sources}
    wanted = dict.fromkeys([*files, *(folder / name for name in FILE_NAMES)])
    if present := [path for path in wanted if os.path.lexists(path)]:
        raise SpecgenError(f"nothing was written, because these files exist: {listing(present)}")
    for path, content in files.items():
        write_file(path, content)
    return list(files)
