"""Follows a script once for each way that its undecided conditions can go."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Note, Span, SpecgenError
from specgen.shell.bash.budget import too_deep
from specgen.shell.bash.flow import Jump, Rejoined
from specgen.shell.bash.interpreter import Shell, Visitor
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.state import Pass, Remarks, Scope


class Branch(NamedTuple):
    labels: tuple[str, ...]
    """The conditions that were taken to hold, such as `DEVICE=npu`."""
    found: tuple[Hashable, ...]
    """What the visitor added to `shell.run.found`."""
    unread: tuple[Note, ...]
    exit: Span | None
    tested: tuple[str, ...]


class Reading(NamedTuple):
    branches: list[Branch]
    complete: bool
    """False where there are more branches or steps than the limits."""
    remarks: Remarks


def read_script(
    files: ShellFiles, visit: Visitor, prepare: Callable[[Scope], None], search: int = limits.STEPS
) -> Reading:
    """Return what the script starts when its caller sets only what `prepare` sets.

    A script that starts nothing for want of a variable, an argument or a blank to fill in is read
    again, with that value taken as supplied but unknown. After `search` steps that find nothing
    new, no further branch is tried.
    """
    supplied: frozenset[str] = frozenset()
    remarks = Remarks()
    first = reading = _explore(files, visit, prepare, supplied, remarks, search)
    while not any(branch.found for branch in reading.branches):
        wanted = (name for branch in reading.branches for name in reversed(branch.tested))
        name = next((name for name in wanted if name not in supplied), None)
        if name is None or len(supplied) == limits.SUPPLIED or not reading.complete:
            return first
        supplied |= {name}
        reading = _explore(files, visit, prepare, supplied, remarks, search)
    return reading


def _explore(
    files: ShellFiles,
    visit: Visitor,
    prepare: Callable[[Scope], None],
    supplied: frozenset[str],
    remarks: Remarks,
    search: int,
) -> Reading:
    block = files.parse(files.read(files.script))
    plans: list[tuple[bool, ...]] = [()]
    seen: set[Hashable] = set()
    branches: list[Branch] = []
    found: set[Hashable] = set()
    last_found = 0
    while plans and len(branches) < limits.BRANCHES:
        run = Pass(files.budget, plans.pop(), supplied, seen, remarks)
        shell = Shell(run, files, visit, files.script)
        prepare(shell.scope)
        try:
            files.budget.spend(len(run.planned) ** 2 // 100)
            shell.block(block)
            branches.append(_branch(run, None))
        except Jump as jump:
            branches.append(_branch(run, jump.span))
        except Rejoined:
            pass
        except SpecgenError as error:
            if error.rule != "over-limit" or not (run.planned or supplied):
                raise
            return Reading(branches, False, remarks)  # Each branch is short, but there are many.
        except RecursionError:
            # Calls, expansions and evaluated text can each stay within the limit, and add up.
            raise too_deep(Span(files.shown(files.script))) from None
        plans += [(*run.answers[:i], False) for i in range(len(run.planned), len(run.answers))]
        if not found.issuperset(run.found):
            found.update(run.found)
            last_found = files.budget.spent
        elif files.budget.spent - last_found > search:
            break
    return Reading(branches, not plans, remarks)


def _branch(run: Pass, exit: Span | None) -> Branch:
    tested = (*run.tested, *([run.blank + "="] if exit and run.blank else ()))
    return Branch(tuple(run.labels), tuple(run.found), tuple(run.unread), exit, tested)
