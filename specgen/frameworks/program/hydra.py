"""Stands for `hydra.main`: composes the program's config, and applies the launch's overrides."""

from __future__ import annotations

import os
import re
from ast import unparse
from functools import partial
from typing import Any

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span
from specgen.frameworks.config.compose import compose, registers_configs
from specgen.frameworks.config.config import Config
from specgen.frameworks.config.nodes import config_node
from specgen.frameworks.config.overrides import Override, parse_command_line
from specgen.frameworks.config.rules import OVERRIDE, check_keys, check_options
from specgen.frameworks.framework import Context
from specgen.frameworks.locate import pinned_version
from specgen.python.objects import call
from specgen.python.operators import items
from specgen.python.reader import Stop
from specgen.python.stand_ins.command_line import ARGV
from specgen.python.state import Run
from specgen.python.values import MISSING, UNKNOWN, Builtin, Function
from specgen.shell.bash.words import chars, place, why_unknown
from specgen.shell.commands.command import Command

HYDRA = "specgen.hydra"
"""The name of the `HydraLaunch` among a run's externals."""
_ASKS = re.compile(r"\b(?:has|get)attr\(")
_ONLY_PRINT = ("--help", "-h", "--hydra-help", "--cfg", "-c", "--info", "-i", "--version")


class HydraLaunch:
    """What Hydra makes of one command."""

    def __init__(self, command: Command, context: Context, words: list[Any]) -> None:
        """`words` are those that `sys.argv` starts with."""
        self._command, self._context, self._words = command, context, list(words)
        self.findings: list[Finding] = []
        self.is_reached = False
        self.overrides: list[Override] = []
        self.keys: set[str] = set()
        """The last part of each key."""

    def notes(self, name: str) -> list[Note]:
        own = (each for each in self.overrides if each.key.rpartition(".")[2] == name)
        return [Note(f"{each.key}={each.value.text[:60]}", each.value.span) for each in own]

    def config(self, run: Run, task: Function, folder: Any, name: Any) -> Any:
        """Return the config that the task is called with. A mistake ends the run."""
        argv = run.externals[ARGV]
        if run.uncertain or items(run, run.externals["sys.argv"]) != self._words:
            argv.unchecked = "it may change its arguments before Hydra reads them"
            return UNKNOWN
        if any(chars(word) in _ONLY_PRINT for word in self._command.words):
            raise Stop
        self.is_reached = True
        argv.close(run)
        found = self._tree(task, folder, name)
        if any(isinstance(each, Diagnostic) for each in self.findings):
            raise Stop
        if isinstance(found, str):
            argv.unchecked = found
            return UNKNOWN
        self.keys = {key.rpartition(".")[2] for key in found.values}
        return config_node(found, partial(self._read_missing, found))

    def _read_missing(self, config: Config, run: Run, key: str) -> None:
        """Report that the program reads a key without a value, unless it only tests for it."""
        site, argv = run.site, run.externals[ARGV]
        in_try = run.catching > 1  # The reader counts `__getattr__` itself as one.
        if not site or run.uncertain or in_try or argv.forwards or _ASKS.search(unparse(site.node)):
            return
        is_blank = key in config.values
        fault = "is ??? in the config, and the launch does not set it" if is_blank else "is no key"
        read = Note("it is read here", Span(site.path, site.node.lineno))
        hint = f"add {'' if is_blank else '+'}{key}=..."
        message = f"the trainer reads {key}, which {fault}{'' if is_blank else ' of its config'}"
        self.findings.append(OVERRIDE.at(self._command.span, message, read, hint=hint))
        raise Stop

    def _tree(self, task: Function, folder: Any, name: Any) -> Config | str:
        """Return the config, or why it is unknown."""
        line = parse_command_line(list(self._command.words), self._command.remote)
        self.findings += check_options(line, self._command.span, only_hydra=True)
        named, path = (line.options.get(f"--config-{each}", ()) for each in ("name", "path"))
        name, folder = chars(named) or name, chars(path) or folder
        if reason := why_unknown(named + path):
            return reason
        if type(name) is not str or type(folder) is not str or "--config-dir" in line.options:
            return "its Hydra config is not in a folder that specgen can find"
        entry = task.outer.module.path
        folders = [os.path.join(os.path.dirname(entry), folder)]
        if not (self._context.project.root / folders[0]).is_dir():
            return f"the folder {folder} of its Hydra config is not at hand"
        composed = compose(
            self._context,
            folders,
            name,
            line.overrides,
            place(named) if named else None,
            lambda: registers_configs(self._context, entry),
        )
        self.findings += composed.errors
        if reason := composed.unread or line.open:
            return reason
        refused = list(check_keys(composed.overrides, composed.values, "the config"))
        if refused and registers_configs(self._context, entry):
            return "a schema that is registered in Python may add keys to its config"
        if re.match(r"0\.|1\.0", pinned_version(self._context.project, "hydra-core")):
            return "specgen does not read the configs of Hydra 1.0"
        self.findings += refused
        self.overrides, tree = composed.overrides, Config({}, "", composed.values)
        for override in composed.overrides:
            removed = override.value._replace(unknown="it is deleted")
            tree.apply(override._replace(value=removed) if override.prefix == "~" else override)
        return tree


def _main(run: Run, config_path: Any = ".", config_name: Any = None, version_base: Any = 0) -> Any:
    def decorate(run: Run, task: Any) -> Any:
        def start(run: Run, config: Any = MISSING) -> Any:
            if config is MISSING and type(task) is Function and HYDRA in run.externals:
                config = run.externals[HYDRA].config(run, task, config_path, config_name)
            return call(run, task, [UNKNOWN if config is MISSING else config], {})

        return Builtin(start)

    return Builtin(decorate)


NAMES: dict[str, Any] = {"hydra.main": Builtin(_main)}
