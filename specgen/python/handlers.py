"""`try` statements. Where the body touches something unknown, any handler may run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from specgen.python.loops import endings
from specgen.python.objects import is_instance
from specgen.python.state import NEXT, Code, Frame, assign
from specgen.python.values import UNKNOWN, Raised


class Handler(NamedTuple):
    kind: Code | None
    name: str | None
    body: Code

    def take(self, error: Raised | None, frame: Frame) -> Any:
        frame.caught = error
        if self.name:
            assign(frame, self.name, error.error if error else UNKNOWN)
        return self.body(frame)


def _attempt(body: Code, frame: Frame) -> tuple[Any, Raised | None, bool]:
    """Follow the body. Return its ending, its error, and whether it may have raised elsewhere."""
    run = frame.run
    guesses, mark = run.guesses, run.watch()
    run.catching += 1
    try:
        return body(frame), None, run.guesses != guesses
    except Raised as error:
        return None, error, run.guesses != guesses
    finally:
        run.catching -= 1
        run.unwatch(mark, forget=run.guesses != guesses)


def try_except(body: Code, handlers: Sequence[Handler], orelse: Code, catches: bool) -> Code:
    """Without `catches`, no handler is for an error that unknown code may raise."""

    def catcher(frame: Frame, error: Raised) -> Code | None:
        """Return the handler that takes the error, or None if that is not known."""
        for handler in handlers:
            caught = is_instance(error.error, handler.kind(frame)) if handler.kind else True
            if caught is not False:
                return partial(handler.take, error) if caught else None
        raise error

    def code(frame: Frame) -> Any:
        ending, error, unsure = _attempt(body, frame)
        unsure &= catches
        if not unsure and error is None:
            return ending or orelse(frame)
        if error and not unsure and (taken := catcher(frame, error)):
            return taken(frame)
        found = 0 if error else ending or NEXT
        if error:
            frame.run.undecided.append(error)
        if found & NEXT:
            found = found & ~NEXT | endings(orelse, frame)
        for handler in handlers:
            found |= endings(partial(handler.take, None), frame)
        return found or NEXT

    return code


def passing_on(body: Code, orelse: Code, careful: Code) -> Code:
    """Compile a `try` whose handlers all raise again. A trusting run leaves them out."""

    def code(frame: Frame) -> Any:
        if not frame.run.trusting or frame.run.catching:
            return careful(frame)
        ending = body(frame) or NEXT
        if ending == NEXT:
            return orelse(frame)
        return ending & ~NEXT | endings(orelse, frame) if ending & NEXT else ending

    return code


def try_finally(body: Code, final: Code) -> Code:
    def code(frame: Frame) -> Any:
        direct = frame.run.trusting and not (frame.run.catching or frame.run.uncertain)
        ending, error = (body(frame), None) if direct else _attempt(body, frame)[:2]
        last = final(frame) or NEXT
        if error and last == NEXT:
            raise error
        return last & ~NEXT | (ending or NEXT) if last & NEXT else last

    return code
