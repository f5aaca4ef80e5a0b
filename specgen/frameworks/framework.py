"""What a framework provides, and what it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from specgen.core.diagnostics import Diagnostic, Finding, errors_in
from specgen.core.values import World
from specgen.frameworks.aspects import Coverage
from specgen.frameworks.cards import Card, find_card
from specgen.frameworks.locate import Located, locate_source, source_folders
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.needs import Demand, Floors, gpus_of
from specgen.project.project import Project
from specgen.shell.commands.command import Command, Markers

if TYPE_CHECKING:
    from specgen.frameworks.hf_config import Models

Kept = TypeVar("Kept")
Rest = ParamSpec("Rest")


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
    sources: tuple[str, ...] = ()
    """Folders of the Python packages that jobs run on."""

    def completed(self, world: World) -> World:
        """Return `world`, or the caller's if its size is not known."""
        return world if world.size else self.world or world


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
        self.release = release
        self.used_source: bool | None = None
        """Whether a Megatron launch was checked against its source. None before the first."""
        self.kept: dict[object, Any] = {}
        """What `per_context` functions have returned."""

    def source(self, package: str, file: str = "__init__.py") -> Located | None:
        """Return the folder that holds `package`, if a copy of it with `file` is at hand."""
        return _located(self, package, file)

    @cached_property
    def folders(self) -> list[Located]:
        """The folders in which packages are looked for, in turn."""
        return source_folders(self.project, self.caller.sources)

    def portable(self) -> Context:
        """Return one without --source and virtual environments, for choosing a recipe's jobs.

        Jobs must be the same on every machine.
        """
        other = Context(
            self.project, self.caller._replace(sources=()), self.release, hints=self.hints
        )
        other.folders = [each for each in other.folders if not each.installed]
        return self if other.folders == self.folders else other

    @cached_property
    def models(self) -> Models:
        from specgen.frameworks.hf_config import Models

        return Models(self.project, self.caller.hf_config)

    def card(self, platform: str | None) -> Card | None:
        """Return the memory of a GPU on this platform, if anything tells it."""
        return find_card(self.caller.gpu_memory, self.project.settings.root, platform)


def per_context(
    work: Callable[Concatenate[Context, Rest], Kept],
) -> Callable[Concatenate[Context, Rest], Kept]:
    """Cache a function of a Context and further arguments for as long as that Context lives.

    A cache that belongs to the process would miss an edit between two calls of the library.
    """

    @wraps(work)
    def recall(context: Context, /, *rest: Rest.args, **named: Rest.kwargs) -> Kept:
        key = (work, *rest, *named.items())
        if key not in context.kept:
            context.kept[key] = work(context, *rest, **named)
        return cast("Kept", context.kept[key])

    return recall


@per_context
def _located(context: Context, package: str, file: str) -> Located | None:
    return locate_source(
        context.project, context.folders, package, file, context.caller.megatron_source
    )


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


class Launch(ABC):
    """A command as its framework understands it."""

    megatron: MegatronLaunch | None = None
    """Set where the command's own arguments are Megatron's flags."""

    def __init__(self, command: Command, context: Context) -> None:
        self.command, self.context = command, context
        self.coverage = Coverage()
        """Each check claims here the aspects that it has looked at."""

    @abstractmethod
    def check(self) -> Iterable[Finding]: ...

    @abstractmethod
    def roles(self) -> Sequence[Role]:
        """Return how each role splits its ranks, the training role first."""

    @cached_property
    def world(self) -> World:
        """The GPUs that it trains on. A framework that counts them itself sets this."""
        return self.command.world

    @property
    def card(self) -> Card | None:
        return self.context.card((self.command.config or self.command).platform)

    def megatron_roles(self) -> Sequence[MegatronLaunch]:
        """Return the roles that train with Megatron Core, whose memory can be estimated."""
        return [role.megatron for role in self.roles() if role.megatron]

    def demand(self) -> Demand:
        """Count the GPUs of all roles together. Raises UnknownSize."""
        return Demand(gpus_of(self.world), self.world.per_node)

    def floors(self) -> Floors:
        """Give the lower bounds on the memory of the roles that Megatron does not run."""
        return {}

    def check_inputs(self) -> Iterable[Finding]:
        """Check the checkpoints and data that are on this machine.

        This is not part of `check`, as `drop_invalid` must give the same jobs on every machine.
        """
        return ()

    def is_about_layout(self, rule: str) -> bool:
        """Whether other sizes could satisfy `rule`."""
        return True

    def layout_error(self) -> Diagnostic | None:
        """Return why `drop_invalid` drops a job with this launch."""
        errors = errors_in(self.check())
        return next((each for each in errors if self.is_about_layout(each.rule)), None)


class Framework(NamedTuple):
    name: str
    """Also a value of FRAMEWORK in a model config."""
    claim: Callable[[Command], Command | None]
    """None for another framework's command. It may correct the entry, or drop unread variables."""
    load: Callable[[], Callable[[Command, Context], Launch]]
    """Imports the framework's rules, which takes time, and returns what reads a command."""
    markers: Markers
