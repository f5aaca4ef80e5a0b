"""The state of one run through the source, and how it becomes unknown.

Code that may or may not run is followed like any other, while its writes go into a journal.
Afterwards each variable that it changed is unknown, and each list or set that it changed is
*lost*: nothing is known of its content from then on. So is whatever unknown code can reach.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from specgen.core import limits
from specgen.python.values import (
    MISSING,
    SCALARS,
    UNKNOWN,
    Bound,
    Class,
    Function,
    GaveUp,
    Member,
    Method,
    Object,
    Partial,
    Raised,
    Site,
    Super,
    Symbol,
    Unknown,
    View,
)

if TYPE_CHECKING:
    from specgen.python.modules import Module, Modules

# How a statement may end. None is short for NEXT alone.
NEXT, BREAK, CONTINUE, RETURN = 1, 2, 4, 8
_CONTENT: Any = object()
_EMPTY = SCALARS | {Unknown, Symbol, Member, object}
"""The kinds of value that hold nothing that could be changed."""


class Frame:
    """The variables of a call, a class body, a comprehension or a module's statement."""

    __slots__ = (
        "caught", "declared", "ended", "function", "in_class", "inline", "kept", "module", "outer",
        "position", "results", "run", "vars",
    )  # fmt: skip

    def __init__(
        self, run: Run, module: Module, vars: dict[str, Any], outer: Frame | None = None
    ) -> None:
        self.run, self.module, self.vars, self.outer = run, module, vars, outer
        self.results: list[Any] = []
        self.declared: dict[str, Frame | None] | None = None
        """The names that are `nonlocal`, with their frame, or `global`."""
        self.function: Function | None = None
        self.position: int | None = None
        """At the top of a module: the line before which its names are looked up."""
        self.caught: Raised | None = None
        self.inline = self.in_class = False
        """Whether it belongs to a comprehension, or to a class body."""
        self.ended = self.kept = False
        """Whether the call is over, and whether a function that it defined can still see it."""


Code = Callable[[Frame], Any]
"""A compiled expression or statement."""


class Run:
    def __init__(self, modules: Modules, hooks: Mapping[str, Callable[..., Any]]) -> None:
        self.modules, self.hooks = modules, hooks
        self.trusting = modules.trusting
        self.borrowed: list[tuple[dict[Any, Any], Any, Any]] | None = None
        """What this run has overwritten in the modules' values. None if it may not do that."""
        self.steps = self._limit = limits.PYTHON_STEPS
        self.steps_removed = 0
        """The steps that `shorten` took away."""
        self.ends_at_training = False
        """Whether to follow little more once a training loop is surely reached."""
        self.uncertain = self.catching = self.watching = 0
        self.guesses = 0
        """Counts the operations that might have raised, for all that is known."""
        self.changes = 0
        """Counts what has become unknown."""
        self.journal: list[tuple[Any, Any, Any, Frame | None]] = []
        self.lost: dict[int, Any] = dict(modules.lost)
        self.pinned: dict[int, Any] = {}
        """By id, the mappings that unread code is taken not to change, such as a config."""
        self.globals: dict[str, Any] = {}
        self.externals: dict[str, Any] = {}
        """This run's own values for dotted names, such as os.environ."""
        self.trail: dict[Site, None] = {}
        self.places: dict[tuple[int, Any], tuple[Site, object]] | None = None
        """If the caller sets it: the statement that last wrote each key or attribute, by the id
        of its mapping, in the order of writing. The mapping is kept, so that no id is reused."""
        self.site: Site | None = None
        self.callers: list[Site | None] = []
        self.keep_going = False
        self.refused: list[Raised] = []
        self.undecided: list[Raised] = []
        self.skipped: dict[Site, str] = {}
        """Where the source's own code may have run without being followed, and its name."""
        self.unset: dict[str, Site] = {}
        """The attributes that were surely read from a namespace without them, and where."""
        self.asked: list[tuple[Site | None, int, int]] = []
        """Where a withheld value may have mattered, and what had happened by then."""

    def allow(self, steps: int) -> None:
        self.steps = self._limit = steps

    def shorten(self, steps: int) -> None:
        """Allow at most this many further steps."""
        self.steps_removed += max(0, self.steps - steps)
        self.steps = min(self.steps, steps)

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise GaveUp(f"it takes more than {self._limit:,} steps")

    def unknown(self, *reached: Any) -> Unknown:
        """Return the result of an operation that is not followed, and that can change `reached`."""
        self.guesses += 1
        for value in reached:
            if type(value) not in _EMPTY:
                self.lose(value)
        return UNKNOWN

    def skip(self, name: str) -> None:
        """Record that code of the source is not followed here, so that it cannot pass unseen."""
        if self.site and not (self.trusting and self.uncertain):
            self.skipped.setdefault(self.site, name)

    def skip_special(self, value: Any, *names: str) -> None:
        """Record as skipped an operation that would call one of these methods of an instance."""
        for name in names if type(value) in (Object, Member) else ():
            if class_attribute(self, value.cls, name) is not MISSING:
                self.skip(f"{value.cls.name}.{name}")

    def withheld(self) -> Unknown:
        """Return an unknown value that the caller can give in another run, if it matters."""
        self.asked.append((self.site, self.changes, len(self.undecided)))
        return self.unknown()

    def pass_through(self, site: Site) -> None:
        """End an undecided `if`. If nothing has become unknown, its test did not matter."""
        if self.asked and self.asked[-1] == (site, self.changes, len(self.undecided)):
            self.asked.pop()

    def lose(self, value: Any) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            kind = type(value)
            if kind in _EMPTY or id(value) in self.lost or (kind is Object and self.trusting):
                continue
            if id(value) in self.pinned:
                continue
            inside = list(self._reachable(value))
            if kind in (list, dict, set, Partial) or (kind is Function and inside):
                self.lost[id(value)] = value
                self.changes += 1
                if kind in (dict, Partial) and id(value) not in self.modules.shared:
                    value.clear()  # So that reading an attribute needs no look at `lost`.
            self.spend(len(inside))
            pending += inside

    def _reachable(self, value: Any) -> Iterable[Any]:
        if type(value) is not Function:
            return parts(value)
        found = []
        for node in _variables(value.node) if value.outer.position is None else ():
            if frame := holder(value.outer, node.id):
                found.append(frame.vars[node.id])
                if type(node.ctx) is ast.Store:
                    frame.vars[node.id] = UNKNOWN
        return [*found, *value.defaults.values()]

    def write(self, slots: dict[Any, Any], key: Any, value: Any) -> None:
        """Set a key or an attribute, or with MISSING remove it."""
        shared = id(slots) in self.modules.shared
        if id(slots) in self.lost or (shared and self.borrowed is None):
            self.unknown(slots, value)
            return
        if shared and self.borrowed is not None:
            self.borrowed.append((slots, key, slots.get(key, MISSING)))
        if self.watching:
            self.journal.append((slots, key, slots.get(key, MISSING), None))
        if value is MISSING:
            slots.pop(key, None)
        else:
            slots[key] = value
        if self.places is not None:
            self.note_place(slots, key)

    def note_place(self, slots: dict[Any, Any], key: Any) -> None:
        if self.places is not None and self.site:
            self.places.pop((id(slots), key), None)
            self.places[id(slots), key] = self.site, slots

    def restore_shared(self) -> None:
        for slots, key, old in reversed(self.borrowed or ()):
            if old is MISSING:
                slots.pop(key, None)
            else:
                slots[key] = old

    def hand_over(self, *values: Any) -> None:
        """Lose instances that unread code is likely to change, even in a trusting run."""
        self.unknown(*(each.attrs for each in values if type(each) is Object))

    def can_change(self, container: Any) -> bool:
        """Whether the content is known. A run loses a module's container, which all runs share."""
        if id(container) in self.modules.shared:
            self.lose(container)
        return id(container) not in self.lost

    def change(self, container: list[Any] | set[Any]) -> bool:
        """Call before changing a list or a set. Says whether its content is known."""
        if self.watching:
            self.journal.append((container, _CONTENT, list(container), None))
            self.spend(len(container) // 16)
        return self.can_change(container)

    def watch(self) -> int:
        self.watching += 1
        return len(self.journal)

    def unwatch(self, mark: int, *, forget: bool) -> None:
        """Stop watching. With `forget`, all that was written since `mark` becomes unknown."""
        self.watching -= 1
        if forget:
            self.spend((len(self.journal) - mark) // 4)
            for slots, key, old, frame in self.journal[mark:]:
                if key is _CONTENT:
                    self.unknown(slots, old)
                elif id(slots) in self.lost:
                    self.lose(old)
                elif frame and frame.function and old is MISSING:
                    pass  # Where a new variable was not set, reading it would have raised.
                elif frame is None or frame.kept or not frame.ended:
                    new = slots.get(key, MISSING)
                    if not _covers(new, old):
                        slots[key] = self.join([old, new])
                    if type(old) is not Unknown and not _same(slots.get(key, MISSING), old):
                        self.changes += 1
        if not self.watching:
            self.journal.clear()

    def join(self, values: list[Any]) -> Any:
        """Return one value for several that are possible."""
        first = values[0]
        if all(_same(first, each) for each in values):
            return first
        self.unknown(*values)
        options = [
            each
            for value in values
            for each in (value.maybe if type(value) is Unknown and value.maybe else (value,))
        ]
        distinct = list({id(each): each for each in options}.values())
        if len(distinct) > 6:
            distinct = [UNKNOWN, *(each for each in distinct if each is MISSING)]
        return Unknown(maybe=tuple(distinct))

    def perhaps(self, code: Callable[[Frame], Any], frame: Frame) -> Any:
        """Follow code that may not run. Gives its result, or MISSING if it raises."""
        self.guesses += 1
        self.uncertain += 1
        mark = self.watch()
        try:
            return code(frame)
        except Raised as error:
            self.undecided.append(error.with_traceback(None))  # It would keep frames in memory.
            return MISSING
        finally:
            self.uncertain -= 1
            self.unwatch(mark, forget=True)

    def place(self, error: Raised, site: Site) -> Raised:
        if error.site is None:
            error.site, error.callers, error.position = site, tuple(self.callers), len(self.trail)
        return error

    def fail(self, error: Raised, site: Site) -> None:
        """Stop the program at an `assert` or a `raise`, unless further refusals are wanted too."""
        self.place(error, site)
        if self.uncertain or self.catching or not self.keep_going:
            raise error
        self.refused.append(error)
        if len(self.refused) >= limits.PYTHON_REFUSALS:
            raise GaveUp("it is refused too often")


@lru_cache(maxsize=1024)
def _variables(function: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(function) if type(node) is ast.Name]


def _same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and type(one) in SCALARS and one == other)


def _covers(new: Any, old: Any) -> bool:
    return _same(new, old) or (type(new) is Unknown and any(each is old for each in new.maybe))


def parts(value: Any) -> Iterable[Any]:
    """Return the values directly inside a value."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        return value  # type: ignore[no-any-return]
    if kind in (dict, Partial):
        return value.values()  # type: ignore[no-any-return]
    if kind is Object:
        return (value.attrs,)
    if kind is Bound:
        return (value.function, *value.args, *value.keywords.values())
    if kind in (View, Method):
        return (value[0],)
    return (value.instance,) if kind is Super else ()


def holder(frame: Frame | None, name: str) -> Frame | None:
    """Return the nearest frame that has the variable."""
    while frame is not None and name not in frame.vars:
        frame = frame.outer
    return frame


def assign(frame: Frame, name: str, value: Any) -> None:
    """Set a variable, or with MISSING delete it."""
    run = frame.run
    if frame.declared and name in frame.declared:
        owner = frame.declared[name]
        if owner is None:
            run.write(run.globals, f"{frame.module.name}.{name}", value)
            return
        frame = owner
    if run.watching:
        run.journal.append((frame.vars, name, frame.vars.get(name, MISSING), frame))
    frame.vars[name] = UNKNOWN if value is MISSING else value


def class_attribute(run: Run, cls: Any, name: str, after: Class | None = None) -> Any:
    """Look a name up in a class's chain, or return MISSING. `after` skips, as `super()` does."""
    if type(cls) is not Class:
        return MISSING
    for each in cls.mro[cls.mro.index(after) + 1 :] if after and after in cls.mro else cls.mro:
        if type(each) is Class:
            if id(each.attrs) in run.lost:
                return UNKNOWN
            if name in each.attrs:
                return each.attrs[name]
    return MISSING
