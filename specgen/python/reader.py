"""Follows a project's Python code without running it, and says what it would refuse.

    reader = Reader(Files(root))
    args = Object(attrs={"batch": 16, "world": UNKNOWN})
    outcome = reader.follow(lambda run: reader.call(run, "pkg.checks", "validate", args))

The source is never imported or executed. Nothing that it says makes the reader touch a file, a
process or the network: a call that is not followed gives an unknown value. A refusal is reported
only if it happens whatever the unknown values are. Where the source's own code is not followed,
the outcome lists it as skipped.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any

from specgen.python.files import Files, Unreadable
from specgen.python.modules import Module, Modules
from specgen.python.objects import call
from specgen.python.origins import Origins, Writers, condition
from specgen.python.outcome import Outcome, Refusal, Skip
from specgen.python.state import Run
from specgen.python.text import shown
from specgen.python.values import PERHAPS_MISSING, Class, GaveUp, Raised


class Stop(Exception):
    """A hook raises this to end a run early, as a success."""


class Reader:
    def __init__(
        self,
        files: Files,
        known: Mapping[str, Any] | None = None,
        *,
        trusting: bool = False,
        harmless: str = "",
    ) -> None:
        """`known` gives values in place of reading them: by dotted name for other packages, such
        as `torch.float32`, and by bare name for the source's own, such as `print_rank_0`.

        Code that builds a model calls unread packages on every line, which would leave nothing
        known. So a `trusting` reader assumes that imports succeed, that context managers let
        exceptions through, and that unread code and bases do not change an instance's attributes.

        `harmless` is a verbose pattern for the dotted names of the source's modules and functions
        that check nothing and change none of their arguments. They are not read.
        """
        self.files = files
        self._modules = Modules(files, known or {}, trusting=trusting, harmless=harmless)
        self._writers = Writers()

    def find(self, run: Run, module: str, name: str) -> Any:
        found = self._modules.member(run, module, name)
        if found is PERHAPS_MISSING:
            raise GaveUp(f"{module} has no {name}")
        return found

    def call(self, run: Run, module: str, name: str, /, *args: Any, **keywords: Any) -> Any:
        return call(run, self.find(run, module, name), list(args), keywords)

    def main(self, run: Run, path: str) -> None:
        """Follow a script's block under `if __name__ == "__main__"`."""
        Module(self._modules, path.removesuffix(".py").replace("/", "."), path).main(run)

    def follow(
        self,
        start: Callable[[Run], Any],
        *,
        hooks: Mapping[str, Callable[..., Any]] | None = None,
        externals: Mapping[str, Any] | None = None,
        keep_going: bool = False,
    ) -> Outcome:
        """Call `start` with a new Run, and return what it found.

        A hook takes the place of each function or class with its name, and gets the Run, the
        function, and the lists of arguments. `externals` are like `known`, for this run only.
        """
        run = Run(self._modules, hooks or {})
        run.externals, run.keep_going = dict(externals or {}), keep_going
        run.borrowed = [] if run.trusting else None
        value, gave_up, finished = None, "", False
        try:
            value, finished = start(run), True
        except Stop:
            finished = True
        except Raised as error:
            run.refused += [error] if error.site else []
            gave_up = "" if error.site else f"it is called wrongly: {_message(run, error)}"
        except (GaveUp, Unreadable) as reason:
            gave_up = str(reason)
        except Exception as error:  # No source, however odd, may stop a command.
            place = f" at {run.site.path}:{run.site.node.lineno}" if run.site else ""
            gave_up = f"specgen cannot follow it{place} ({type(error).__name__})"
        run.restore_shared()
        undecided = {each.site: each for each in run.undecided if each.site}.values()
        origins = Origins(run.trail, self._writers)
        return Outcome(
            value,
            [_refusal(each, origins.of(each), _message(run, each)) for each in run.refused],
            [_refusal(each, origins.briefly(each), "") for each in undecided],
            gave_up,
            finished,
            bool(run.asked),
            [Skip(at.path, at.node.lineno, name) for at, name in run.skipped.items()],
        )


def _refusal(error: Raised, names: tuple[list[str], list[str]], message: str) -> Refusal:
    site = error.site
    assert site is not None
    stated = isinstance(site.node, ast.Assert | ast.Raise) or error.error.cls is SystemExit
    return Refusal(site.path, site.node.lineno, message, *names, stated)


def _message(run: Run, error: Raised) -> str:
    kind, site = error.error.cls, error.site
    args = error.error.attrs.get("args", ())
    while type(args) is tuple and len(args) == 1 and type(args[0]) is tuple:
        args = args[0]  # A message with a stray comma.
    text = " ".join(" ".join(shown(run, each) for each in args).split())
    code = ast.unparse(condition(site))[:200] if site else ""
    name = kind.name if type(kind) is Class else getattr(kind, "__name__", "an exception")
    if kind is AssertionError and not text.strip("? ") and site and type(site.node) is ast.Assert:
        return f"assert {code}"
    if site and not isinstance(site.node, ast.Assert | ast.Raise) and kind is not SystemExit:
        return f"{name}: {text}, in `{code}`"
    return text if text.strip("? ") else f"{name} if {code}"
