"""Follows ms-swift's own argument classes with a launch's flags."""

from __future__ import annotations

import re
from functools import cache, cached_property

from specgen.core.diagnostics import Finding
from specgen.core.values import World
from specgen.files.nodes import ListNode, MapNode, Scalar
from specgen.frameworks.aspects import Aspect
from specgen.frameworks.framework import Launch
from specgen.frameworks.ms_swift.arguments import arguments_file, swift_world
from specgen.frameworks.program.entry import EntryFile
from specgen.frameworks.program.launch import ProgramLaunch
from specgen.shell.bash.words import HOLE, Text, chars, hole, known

_LENIENT = re.compile(r"--(?:config|ignore_args_error)(?:=|$)")


class SwiftTask(ProgramLaunch):
    """A task of the `swift` command, which does not run on Megatron."""

    def check(self) -> list[Finding]:
        found = check_source(self, "swift.cli", World(None, "ms-swift starts its own ranks"))
        self.skip_sizes()
        return found

    @cached_property
    def world(self) -> World:
        return swift_world(self.command, dict(self.command.env))


def check_source(launch: Launch, package: str, world: World) -> list[Finding]:
    """Follow the parser of the task that the first word names. Its module is in `package`."""
    command, context = launch.command, launch.context
    task = chars(command.words[0])
    module = f"{package}.{task.replace('-', '_')}"
    file = module.partition(".")[2].replace(".", "/") + ".py"
    if not (source := context.source("swift", file)):
        launch.coverage.skip(Aspect.FLAGS, "the source of ms-swift is not at hand")
        return []
    from specgen.frameworks.program.remembered import check_program

    words = command.words[1:]
    if words and chars(words[0]).endswith((".yaml", ".yml", ".json", HOLE)):
        root = arguments_file(words[0], command, context)
        words = (*(_words(root) if root else [hole("it is not read", command.span)]), *words[1:])
    if flag := next((each for each in map(chars, words) if _LENIENT.match(each)), None):
        launch.coverage.skip(Aspect.FLAGS, f"with {flag[:40]}, ms-swift may take any flag")
        return []
    # Only its own Ray workers are given this variable, which takes the place of the arguments.
    env = (*command.env, ("RAY_SWIFT_ARGS", known("", command.span)))
    own = command._replace(entry="ms-swift", line=words, env=env, config=None)
    path = context.project.relative(source.root / "swift" / file)
    entry = EntryFile(path, module, (context.project.relative(source.root),))
    return check_program(
        own, context, entry, launch.coverage, world, only_flags=True, known=_stand_ins()
    )


@cache
def _stand_ins() -> tuple[tuple[str, object], ...]:
    """Return stand-ins for Ray's decorators, which change nothing where the flags are parsed."""
    from specgen.python.stand_ins import UNCHANGED
    from specgen.python.values import Class

    return (("RayHelper", Class("RayHelper", (), {"worker": UNCHANGED, "function": UNCHANGED})),)


def _words(root: MapNode) -> list[Text]:
    """Return the words that the command makes of a file of arguments."""
    words = []
    for name, node in root.values.items():
        if name != "ENV":
            words.append(known(f"--{name}", root.keys[name].span))
            for each in node.items if isinstance(node, ListNode) else [node]:
                is_text = isinstance(each, Scalar) and each.data is not None
                text = each.text if isinstance(each, Scalar) and is_text else HOLE
                words.append(known(text, each.span))
    return words
