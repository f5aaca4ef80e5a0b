"""The Megatron that a project runs on: its release, and its source where that is at hand."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from specgen.core.diagnostics import SpecgenError
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.locate import Located
from specgen.frameworks.megatron.releases import ChosenRelease, project_release
from specgen.frameworks.megatron.source import ARGUMENTS

if TYPE_CHECKING:
    from specgen.frameworks.megatron.source.source import MegatronSource


def _located(context: Context) -> Located | None:
    return context.source(*ARGUMENTS.split("/", 1))


@per_context
def chosen_release(context: Context) -> ChosenRelease:
    with suppress(SpecgenError):  # `megatron_source` reports a folder that is missing.
        if located := _located(context):
            return project_release(context.project, context.release, located.root)
    return own_release(context)


@per_context
def own_release(context: Context) -> ChosenRelease:
    """Return the release, ignoring any source. Jobs must be the same on every machine."""
    return project_release(context.project, context.release)


@per_context
def megatron_source(context: Context) -> MegatronSource | None:
    """Return the source to read. One that the user did not name must be of the chosen release."""
    located, chosen = _located(context), chosen_release(context)
    if located is None or not (located.stated or chosen.is_of(located.root)):
        return None
    from specgen.frameworks.megatron.source.source import MegatronSource

    return MegatronSource(located.root, context.project.root, chosen.release)


@per_context
def core_source(context: Context) -> MegatronSource | None:
    """Return the same, or else a Megatron Core that comes without the training code."""
    if _located(context):
        return megatron_source(context)
    located = context.source("megatron", "core/transformer/transformer_config.py")
    if located is None or (context.release and not located.stated):
        return None
    from specgen.frameworks.megatron.source.source import MegatronSource

    return MegatronSource(located.root, context.project.root, chosen_release(context).release)
