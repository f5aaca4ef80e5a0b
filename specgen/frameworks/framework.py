"""What a framework provides, and what it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from specgen.core.diagnostics import Diagnostic, Finding, SpecgenError
from specgen.core.values import World
from specgen.frameworks.memory.cards import Card, find_card
from specgen.project.project import Project
from specgen.shell.commands.command import Command, Markers

if TYPE_CHECKING:
    from specgen.frameworks.hf_config import Models
    from specgen.frameworks.megatron.launch import MegatronLaunch
    from specgen.frameworks.megatron.releases import Chosen
    from specgen.frameworks.megatron.source.locate import Located
    from specgen.frameworks.megatron.source.source import Source
    from specgen.frameworks.memory.report import Memory


class Caller(NamedTuple):
    """What the person who starts a file would supply."""

    world: World | None = None
    """For a file that states no size."""
    env: Mapping[str, str] = {}
    arguments: tuple[str, ...] = ()
    hf_config: str | None = None
    """A config.json or its folder, as given on the command line."""
    gpu_memory: float | None = None
    """GiB on each card."""
    vocab: int | None = None
    """The tokenizer's size before padding."""
    megatron_source: str | None = None
    """The folder that holds the `megatron` package, or "none"."""


class Context:
    """What a check needs besides the command. Each part is worked out when it is first used."""

    def __init__(
        self,
        project: Project,
        caller: Caller | None = None,
        release: str | None = None,
        *,
        hints: bool = True,
    ) -> None:
        """`release` is the Megatron Core release that the user asked for.

        Without `hints`, checks skip the slow search for repairs. The same launches have errors, but
        one mistake may be reported several times, and at another of the settings involved.
        """
        self.project, self.caller, self.hints = project, caller or Caller(), hints
        self._release = release
        self.used_source: bool | None = None
        """Whether a Megatron launch was checked against its source. None before the first."""

    @cached_property
    def megatron(self) -> Chosen:
        from specgen.frameworks.megatron.releases import project_release

        with suppress(SpecgenError):  # `source` reports a folder that is missing.
            if self._located:
                return project_release(self.project, self._release, self._located.root)
        return self.own_megatron

    @cached_property
    def own_megatron(self) -> Chosen:
        """The release whatever source is at hand, which a recipe's jobs must not depend on."""
        from specgen.frameworks.megatron.releases import project_release

        return project_release(self.project, self._release)

    @cached_property
    def _located(self) -> Located | None:
        from specgen.frameworks.megatron.source.locate import locate_source

        return locate_source(self.project, self.caller.megatron_source)

    @cached_property
    def source(self) -> Source | None:
        """The Megatron source to read. One that was only found gives way to another release."""
        located = self._located
        if located is None or not (located.stated or self.megatron.is_of(located.root)):
            return None
        from specgen.frameworks.megatron.source.source import Source

        return Source(located.root, self.project.root, self.megatron.release)

    @cached_property
    def models(self) -> Models:
        from specgen.frameworks.hf_config import Models

        return Models(self.project, self.caller.hf_config)

    def card(self, platform: str | None) -> Card | None:
        """The memory of a GPU on this platform, if anything tells it."""
        return find_card(self.caller.gpu_memory, self.project.settings.root, platform)


class Role(NamedTuple):
    """How one role of a launch, such as the actor, splits its ranks. None is unknown."""

    name: str
    world: int | None
    tp: int | None = 1
    pp: int | None = 1
    cp: int | None = 1
    ep: int | None = 1
    etp: int | None = None
    dp: int | None = None
    edp: int | None = None
    details: tuple[tuple[str, str], ...] = ()
    """Further rows for people, such as ("microbatches", "8 per step")."""
    megatron: MegatronLaunch | None = None
    """The role's model and training settings, where Megatron Core runs underneath."""
    memory: Memory | None = None
    """Frameworks leave it out. `layout` works it out from `megatron`."""


class Launch(ABC):
    """A command as its framework understands it."""

    megatron: MegatronLaunch | None = None
    """Set where the command's own arguments are Megatron's flags."""

    def __init__(self, command: Command, context: Context) -> None:
        self.command, self.context = command, context

    @abstractmethod
    def check(self) -> Iterable[Finding]: ...

    @abstractmethod
    def roles(self) -> Sequence[Role]:
        """The training role first."""

    @property
    def world(self) -> World:
        """The GPUs that it trains on."""
        return self.command.world

    @property
    def card(self) -> Card | None:
        return self.context.card((self.command.config or self.command).platform)

    def megatron_roles(self) -> Sequence[MegatronLaunch]:
        """The roles that train with Megatron Core, whose memory can be estimated."""
        return [role.megatron for role in self.roles() if role.megatron]

    def is_about_layout(self, rule: str) -> bool:
        """Whether other sizes could satisfy `rule`."""
        return True

    def layout_error(self) -> Diagnostic | None:
        """Why `drop_invalid` drops a job with this launch."""
        errors = (f for f in self.check() if isinstance(f, Diagnostic) and f.severity == "error")
        return next((each for each in errors if self.is_about_layout(each.rule)), None)


class Framework(NamedTuple):
    name: str
    """Also a value of FRAMEWORK in a model config."""
    claim: Callable[[Command], Command | None]
    """None for another framework's command. It may correct the entry, or drop unread variables."""
    load: Callable[[], Callable[[Command, Context], Launch]]
    """Imports the framework's rules, which takes time, and returns what reads a command."""
    markers: Markers
