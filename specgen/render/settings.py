"""The `slurm`, `launcher` and `templates` keys of specgen.yaml.

Texts are kept as nodes, since a placeholder that cannot be filled is reported at its line.
"""

from __future__ import annotations

from typing import NamedTuple

from specgen.files.nodes import Node, Scalar, elements
from specgen.project.settings import Settings

DEFAULT_MAX_QUEUED = 20

Texts = tuple[Scalar, ...]


class SlurmSettings(NamedTuple):
    """A key that takes one text has at most one here."""

    account: Texts
    partition: Texts
    directives: Texts
    srun_options: Texts
    image: Texts
    mounts: Texts
    artifacts: Texts
    master_addr: Texts
    max_queued: int


def read_slurm(settings: Settings, platform: str | None = None) -> SlurmSettings:
    """A key under the platform replaces the general one."""
    general = settings.root.mapping("slurm")
    own = general.mapping("platforms").mapping(platform or "")
    texts = {
        key: _texts((own if key in own.values else general).get(key))
        for key in SlurmSettings._fields
        if key != "max_queued"
    }
    bound = int(float(general.text("max_queued") or DEFAULT_MAX_QUEUED))
    return SlurmSettings(**texts, max_queued=bound)


def read_launcher(settings: Settings) -> Scalar | list[Scalar]:
    """A text to split into words, or the words."""
    node = settings.root.get("launcher")
    if isinstance(node, Scalar):
        return node
    return [item for item in elements(node) if isinstance(item, Scalar)]


def read_templates(settings: Settings) -> Scalar | None:
    return next(iter(_texts(settings.root.get("templates"))), None)


def _texts(node: Node | None) -> Texts:
    return tuple(item for item in elements(node) if isinstance(item, Scalar) and item.text)
