"""What a recipe's script starts, as the bash reader finds it on one job's values."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from string import Formatter

from specgen.core.diagnostics import Span, SpecgenError, Unchecked
from specgen.core.values import World
from specgen.files.nodes import Scalar
from specgen.files.reads import ENTRY
from specgen.frameworks.framework import Caller
from specgen.frameworks.registry import claim, known_trainers
from specgen.frameworks.scripts import read_script, script_files
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.recipes.placeholders import fill
from specgen.recipes.recipe import BUILT_IN, Recipe
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.words import HOLE, Piece, Text, chars, place
from specgen.shell.commands.command import Command, FromScript
from specgen.shell.rules.unfollowed import UNFOLLOWED
from specgen.suite.commands import assigned, job_world
from specgen.suite.harness.base import Started
from specgen.suite.job_files import JobFiles, uses_model_args

_MODEL_ARGS = "--\ue000"
"""One word that stands for `{model_args}`, to see which command gets them."""
_SET_BY_THE_RUNNER = ("CUDA_VISIBLE_DEVICES", "MASTER_ADDR", "MASTER_PORT")
_SET_BY_SLURM = (
    *("SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS"),
    *("SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"),
)
_LOOK_AHEAD = 400  # characters of indentation, quoting and placeholders between two words


class ScriptReader:
    """Finds what the scripts of jobs start. It reads each distinct text once."""

    def __init__(self, project: Project, recipes: Collection[Recipe]) -> None:
        self._project = project
        self._sources = {recipe.document.path: recipe.document.text for recipe in recipes}
        self._readings: dict[Text, Started] = {}

    def start(
        self, job: Job, files: JobFiles, config: ModelConfig | None, configured: Sequence[Command]
    ) -> Started:
        """Return what the job starts. A command with `{model_args}` is joined with `configured`."""
        script = job.template("script")
        assert script is not None
        text = (*_prologue(job, files, config), *self._filled(script, job))
        if text not in self._readings:
            self._readings[text] = self._read(job.recipe, text)
        found = self._readings[text]
        sized = [each._replace(world=_world(each.world, job, files)) for each in found.commands]
        takers = [each for each in sized if _gets_model_args(each)]
        commands = [_joined(taker, own) for taker in takers for own in configured]
        commands = commands or [_not_found(own, job, script) for own in configured]
        commands += (each for each in sized if not _gets_model_args(each))
        worlds = [each.world for each in takers] or [*(c.world for c in sized), *found.other_worlds]
        return found._replace(commands=commands, ranks=_ranks(job, files, worlds))

    def _filled(self, script: Scalar, job: Job) -> Iterator[Piece]:
        values = BUILT_IN | {"model_args": _MODEL_ARGS} | dict(job.spec)
        for piece, name in _parts(script, self._sources[job.recipe]):
            if name is None:
                yield piece
            else:
                span = job.sources[name].span if name in job.sources else piece.span
                yield Piece(fill(piece.text, values), span)

    def _read(self, recipe: str, text: Text) -> Started:
        worlds: dict[World, None] = {}
        programs: dict[Command, None] = {}

        def take(command: Command) -> Command | None:
            taken = command if _gets_model_args(command) else claim(command)
            if taken is None and command.world.per_node:
                worlds[command.world] = None
            if taken is None and command.python:
                programs[command._replace(script=FromScript(files, True))] = None
            return taken

        files = script_files(self._project, recipe)
        files.hold(text, self._sources[recipe])
        try:
            commands, findings, _ = read_script(files, Caller(), known_trainers(take))
        except SpecgenError as error:
            reason = f"the job's script cannot be followed: {error.message}"
            return Started((), None, [Unchecked(UNFOLLOWED.id, recipe, reason)], (), files.named)
        if not commands:
            findings += (Unchecked(UNFOLLOWED.id, recipe, why) for why in _missing_scripts(files))
        return Started(commands, None, findings, list(worlds), files.named, list(programs))


def _missing_scripts(files: ShellFiles) -> Iterator[str]:
    """Name the shell scripts that the job runs and that are not here. They may hold a launch."""
    for path, role in files.named.items():
        if role == ENTRY and not path.endswith(".py") and not os.path.isfile(path):
            yield f"the job runs {files.shown(path)}, which was not found (see checkout_paths)"


def _gets_model_args(command: Command) -> bool:
    return _MODEL_ARGS in map(chars, command.line)


def _prologue(job: Job, files: JobFiles, config: ModelConfig | None) -> Iterator[Piece]:
    """What the job script does before the recipe's own text."""
    # A script's own default for one of these does not hold where the job runs under Slurm.
    for name in _SET_BY_SLURM:
        yield Piece(f"export {name}='", job.span)
        yield Piece(HOLE, job.span, f"Slurm may set {name}")
        yield Piece("'\n", job.span)
    for name, setting in config.env.items() if config else ():
        if name.isidentifier() and name not in _SET_BY_THE_RUNNER:
            value = HOLE if setting.unknown else setting.words[0].replace("'", "'\\''")
            yield Piece(f"export {name}='", setting.span)
            yield Piece(value, setting.span, setting.unknown)
            yield Piece("'\n", setting.span)
    yield Piece("export NUM_NODES=", job.span)
    yield Piece(f"{job.nodes}\n", job.origin("nodes"))
    # Some clusters tell torchrun its sizes in this way. One that is given none may rely on that.
    for name, count in (("PET_NNODES", job.nodes), ("PET_NPROC_PER_NODE", files.ranks or 1)):
        if count > 1:
            yield Piece(f"export {name}=", job.span)
            yield Piece(f"{count}\n", files.ranks_span or job.span)
    if config and isinstance(before := config.root.get("BEFORE_SCRIPT"), Scalar):
        yield from _Placer(before.span, config.document.text).pieces(before.text + "\n")


@lru_cache(maxsize=256)
def _parts(template: Scalar, source: str) -> list[tuple[Piece, str | None]]:
    """Literal text, and each placeholder as it is written, with its name."""
    placer = _Placer(template.span, source)
    parts: list[tuple[Piece, str | None]] = []
    for literal, name, spec, conversion in Formatter().parse(template.text):
        parts += ((piece, None) for piece in placer.pieces(literal))
        if name is not None:
            written = name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
            parts.append((placer.piece("{" + written + "}"), name))
    return parts


class _Placer:
    """Finds the words of a YAML scalar in its file, in order, however it is folded or indented."""

    def __init__(self, start: Span, source: str) -> None:
        self._source, self._span = source, start
        rows = source.split("\n", start.line - 1)[: start.line - 1]
        self._found = self._offset = sum(len(row) + 1 for row in rows) + start.column - 1

    def pieces(self, text: str) -> list[Piece]:
        return [self.piece(word) for word in re.findall(r"\S+\s*|\s+", text)]

    def piece(self, text: str) -> Piece:
        """Place the next word. One that an escape has changed gets the place of the word before."""
        source, word = self._source, text.strip()
        found = source.find(word, self._offset, self._offset + len(word) + _LOOK_AHEAD)
        if found >= 0:
            line = self._span.line + source.count("\n", self._found, found)
            self._span = Span(self._span.path, line, found - source.rfind("\n", 0, found))
            self._found, self._offset = found, found + len(word)
        return Piece(text, self._span)


def _world(stated: World, job: Job, files: JobFiles) -> World:
    """Return the size that the script states, completed by what the job asks for."""
    if stated.size:
        return stated
    if stated.per_node:
        files = files._replace(ranks=stated.per_node, ranks_origin="", ranks_span=stated.span)
    return job_world(job, files) if files.ranks else stated


def _ranks(job: Job, files: JobFiles, worlds: Sequence[World]) -> int | None:
    stated = {each.per_node for each in worlds if each.span and each.span.path == job.recipe}
    if job.spec.get("ranks_per_node") or not stated - {None}:
        return files.ranks
    return stated.pop() if len(stated) == 1 else None


def _joined(found: Command, own: Command) -> Command:
    """The command that the script starts, with a config's arguments in their place."""
    assert own.config is not None and found.script is not None
    position = list(map(chars, found.line)).index(_MODEL_ARGS)
    unread = "" if found.script.complete else "a part of the job's script could not be followed"
    of_config = {setting.span for setting in own.config.env.values()}
    return found._replace(
        line=tuple(word for word in found.line if chars(word) != _MODEL_ARGS),
        env=tuple((name, value) for name, value in found.env if place(value) not in of_config),
        world=own.world if _same_size(own.world, found.world) else found.world,
        span=own.span,
        framework=own.framework,
        config=own.config._replace(position=position, open_env=unread),
    )


def _same_size(one: World, other: World) -> bool:
    return (one.size, one.per_node) == (other.size, other.per_node)


def _not_found(own: Command, job: Job, script: Scalar) -> Command:
    """A config's command, where the script does not show which trainer gets it."""
    assert own.config is not None
    adds = uses_model_args(job) and re.search(r"\s--[a-z]", script.text)
    config = own.config._replace(
        env={**own.config.env, **assigned(script, "the job's script")},
        open_args="the job's script may add flags" if adds else "",
    )
    return own._replace(config=config)
