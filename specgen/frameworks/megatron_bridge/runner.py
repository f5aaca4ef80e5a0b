"""Follows `run_recipe.py` with a script's words: it loads a recipe, overrides it and starts it."""

from __future__ import annotations

import json
import re
from typing import Any

from specgen.core.diagnostics import Diagnostic, Span
from specgen.core.wording import nearest
from specgen.frameworks.config.nodes import scalar
from specgen.frameworks.config.overrides import Override, parse_command_line
from specgen.frameworks.config.rules import OVERRIDE
from specgen.frameworks.megatron_bridge.follow import RecipeFollower, RecipeRun, has_field
from specgen.frameworks.megatron_bridge.reading import RecipeReading
from specgen.frameworks.megatron_bridge.stand_ins import HOOKS
from specgen.frameworks.program.rules import TRAINER_ARGUMENT
from specgen.frameworks.program.words import argv_texts, environment, given_words
from specgen.python.objects import call, invoke, set_attribute
from specgen.python.operators import items
from specgen.python.reader import Stop
from specgen.python.stand_ins import skipped
from specgen.python.stand_ins.command_line import ARGV, Argv
from specgen.python.stand_ins.torch import machine
from specgen.python.state import Run
from specgen.python.values import (
    SCALARS,
    SOMETHING,
    UNKNOWN,
    Builtin,
    Class,
    Function,
    GaveUp,
    Object,
    Unknown,
)
from specgen.shell.bash.words import HOLE, chars, known, place
from specgen.shell.commands.command import Command

_LIBRARY, _BENCHMARKS = "megatron.bridge.recipes", "megatron.bridge.perf_recipes"


class ScriptRun(RecipeRun):
    def __init__(self, follower: RecipeFollower, command: Command) -> None:
        super().__init__(follower, command.world.size)
        self._command, self._found = command, list[Diagnostic]()
        given, self._name = given_words(command.line), ""
        self._argv = Argv(forwards=command.forwards or len(given) < len(command.line))
        words = [SOMETHING, *argv_texts(given, remote=False)]
        self.externals = machine(environment(command), open_env=True, world=command.world.size)
        quote = Builtin(lambda run, value: json.dumps(value) if _is_text(value) else UNKNOWN)
        self.externals |= {"sys.argv": words, ARGV: self._argv, "json.dumps": quote}

    def read(self) -> RecipeReading:
        hooks = HOOKS | {
            "benchmark_recipe_names": self._benchmarks,
            "load_recipe": self._load,
            "find_library_recipe": self._library_recipe,
            "_recipe_kwargs_for_signature": _recipe_keywords,
            "process_config_with_overrides": self._override,
            "bootstrap_recipe_environment": skipped(lambda args: args[0]),
            "load_forward_step": skipped(lambda args: UNKNOWN),
            **dict.fromkeys(("run_config", "pretrain", "finetune"), self._start),
        }
        argv = self._argv
        reading = self.follow(
            lambda run: self.reader.call(run, "run_recipe", "main"), hooks, paths=argv.forwards
        )
        refused = " ".join(each.message for each in reading.outcome.refusals)
        left = [each for each in (argv.left or {}).values() if each.flag in refused]
        for each in (*argv.mistakes, *left[:1]):
            span, message = self._place(each.flag), f"run_recipe.py {each.message}"
            self._found.append(
                TRAINER_ARGUMENT.at(span, message, hint=each.hint, facts=[each.flag])
            )
        if argv.mistakes or left:
            reading = reading._replace(outcome=reading.outcome._replace(refusals=[]))
        return reading._replace(found=self._found, unlisted=[])  # The recipe reports those.

    def paths(self) -> list[str]:
        """Return the files that define the recipe, or export it under its name."""
        files, name = self.reader.files, self._name
        read = (path for path, digest in files.digests.items() if digest and "recipes/" in path)
        return [path for path in read if name and name in files.text(path)]

    def _place(self, start: str) -> Span:
        words = (each for each in self._command.line[::-1] if chars(each).startswith(start))
        return place(word) if start and (word := next(words, None)) else self._command.span

    def _benchmarks(self, run: Run, function: Any, args: list[Any], keywords: Any) -> Any:
        files = self.reader.files
        path = files.module_path(f"{_BENCHMARKS}.{args[0]}") if args else None
        return frozenset(re.findall(r"\w+_config\b", files.text(path))) if path else UNKNOWN

    def _load(self, run: Run, function: Function, args: list[Any], keywords: Any) -> Any:
        """Stand in for `load_recipe`. An older runner has no `find_library_recipe`."""
        self._name = args[0] if args and _is_text(args[0]) else ""
        if type(function.outer.module.final(run, "find_library_recipe")) is Function:
            return invoke(run, function, args, keywords)
        given = dict(zip(function.names, args, strict=False)) | keywords
        recipe = self._library_recipe(run, function, args, keywords)
        if any(given.get(name) for name in given.keys() - {"recipe_name", "peft_scheme"}):
            raise GaveUp("the recipe gets arguments that specgen does not follow")
        taken = {"peft_scheme"}.intersection(recipe.names) if given.get("peft_scheme") else ()
        return call(run, recipe, [], {name: given[name] for name in taken})

    def _library_recipe(self, run: Run, function: Any, args: list[Any], keywords: Any) -> Any:
        """Find a recipe as the runner does: in the package, and then in each family's `h100`."""
        name, files = args[0], self.reader.files
        if not _is_text(name) or not (package := files.module_path(_LIBRARY)):
            raise GaveUp("the name of the recipe is not known")
        paths = sorted((files.root / package).parent.glob("*/h100"))
        for module in (_LIBRARY, *(f"{_LIBRARY}.{path.parent.name}.h100" for path in paths)):
            if type(found := run.modules.member(run, module, name)) is Function:
                return found
        names = self.names.recipes
        if name in names:
            raise GaveUp(f"specgen cannot tell whether {_LIBRARY} exports {name}")
        meant, span = nearest(name, names), self._place(name)
        message, hint = f"there is no recipe {name[:100]}", meant and f"did you mean {meant}?"
        self._found.append(TRAINER_ARGUMENT.at(span, message, hint=hint, facts=[name]))
        raise Stop

    def _start(self, run: Run, function: Any, args: list[Any], keywords: Any) -> None:
        if keywords.get("dryrun") is not True:
            self.check(run, [*args, keywords.get("config")][0])
        raise Stop

    def _override(self, run: Run, function: Any, args: list[Any], keywords: Any) -> Any:
        given = keywords.get("cli_overrides")
        texts = items(run, given) if given is not None else []
        if len(args) != 1 or keywords.get("config_filepath") is not None or texts is None:
            raise GaveUp("some of its overrides are not known")
        written = {chars(word): word for word in self._command.line}
        for text in texts:
            if type(text) is Unknown:  # The runner made it from a flag whose value is not known.
                text = text.text.partition("=")[0].replace("?", HOLE) + "=" + HOLE
            at = self._place(self._argv.flags.get(text.partition("=")[0].rpartition(".")[2], ""))
            line = parse_command_line([written.get(text) or known(text, at)], True)
            if line.open or not (line.overrides or line.malformed):
                raise GaveUp("some of its overrides are not known")
            self._found += (
                OVERRIDE.at(n.span or self._command.span, n.message) for n in line.malformed
            )
            for override in line.overrides:
                if text not in written:
                    override = override._replace(span=at, value=override.value._replace(span=at))
                self._apply(run, args[0], override)
        return args[0]

    def _apply(self, run: Run, section: Any, override: Override) -> None:
        key, added = override.key, override.prefix.startswith("+")
        *above, name = key.split(".")
        for depth, each in enumerate(above):
            if not self._exists(run, section, each, override):
                return
            section = (section.attrs if type(section) is Object else section).get(each, UNKNOWN)
            if type(section) in SCALARS and not added:
                parent = ".".join(above[: depth + 1])
                message = f"{parent} is {section!r:.60} in this recipe, so it has no key {key}"
                self._found.append(OVERRIDE.at(override.span, message, facts=[key]))
                return
        if not self._exists(run, section, name, override):
            return
        value = UNKNOWN if override.prefix == "~" else _value(override)
        if type(section) is dict:
            run.write(section, name, value)
        elif type(section.attrs.get(name)) is Object and value is not None:
            run.unknown(section.attrs[name])  # A mapping is merged in.
        else:
            set_attribute(run, section, name, value)
            (run.places or {}).pop((id(section.attrs), name), None)
            self.sites[key] = override.value.span or override.span

    def _exists(self, run: Run, section: Any, name: str, override: Override) -> bool:
        """Whether the override goes on into `name`. One that Hydra refuses is reported."""
        key, cls = override.key, getattr(section, "cls", None)
        if type(section) is dict:
            return id(section) not in run.lost
        if type(cls) is not Class or id(section.attrs) in run.lost:
            run.unknown(section)
            return False
        if has_field(run, cls, name) or (cls.open and not self.names.is_unknown(name)):
            return True
        meant = self.names.meant(name) if cls.open else nearest(name, cls.fields or ())
        certain = not override.prefix and (not cls.open or self.names.core)
        effect = ", so this has no effect" if override.prefix else ""
        message, hint = f"the recipe has no key {key}{effect}", meant and f"did you mean {meant}?"
        found = OVERRIDE.at(override.span, message, hint=hint, facts=[key])
        self._found.append(found if certain else found._replace(severity="warning"))
        return False


def _recipe_keywords(run: Run, function: Function, args: list[Any], keywords: Any) -> Any:
    """Stand in for the function that asks `inspect` whether the recipe takes a PEFT scheme."""
    scheme, recipe = keywords.get("peft_scheme"), args[0]
    if scheme is not None and type(recipe) is Function and "peft_scheme" in recipe.names:
        return {"peft_scheme": scheme}
    return {} if scheme in (None, "lora") else invoke(run, function, args, keywords)


def _is_text(value: Any) -> bool:
    return type(value) is str and HOLE not in value


def _value(override: Override) -> Any:
    """Return what Hydra makes of the value. One that is not known is taken not to be null."""
    text = override.value.text
    if override.value.unknown or re.search(rf"[${HOLE}{{\\]", text):
        return SOMETHING
    if re.fullmatch(r"\[[\w,]*\]", text):
        return [scalar(each) for each in text[1:-1].split(",") if each]
    return SOMETHING if (value := scalar(text)) is UNKNOWN else value
