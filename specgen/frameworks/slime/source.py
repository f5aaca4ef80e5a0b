"""Follows the checkout's own parser and `slime_validate_args` with a launch's flags."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from specgen.core.diagnostics import Finding, Note
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.slime.launch import Run
from specgen.frameworks.source import refusal_findings
from specgen.python import state
from specgen.python.files import Files
from specgen.python.objects import attribute, call
from specgen.python.outcome import Outcome
from specgen.python.reader import Reader
from specgen.python.stand_ins.argparse import NAMES, BadValue, Parser, parsed
from specgen.python.values import Builtin, GaveUp, Object, Partial

_MODULE = "slime.utils.arguments"
_ENTRIES = ("train.py", "train_async.py")
"""Another entry may add options, or change their defaults."""


def check_source(
    run: Run, context: Context, coverage: Coverage, earlier: Sequence[Finding]
) -> Iterator[Finding]:
    if (run.flags.entry or "").rpartition("/")[2] not in _ENTRIES:
        return
    coverage.claim(Aspect.START_UP)
    reader, parser, built = _parser(context)
    given = {flag: each for flag, each in run.flags.args.items() if flag in parser.options}

    def validate(python: state.Run) -> None:
        words = {flag: None if each.unknown else each.words for flag, each in given.items()}
        try:
            values = parsed(python, parser, words, complete=not run.flags.open_args)
        except BadValue as bad:
            raise GaveUp(f"its parser does not take {bad.word[:60]!r} for {bad.flag}") from None
        reader.call(python, _MODULE, "slime_validate_args", Object(None, Partial(values)))

    def stated(name: str) -> list[Note]:
        return [
            Note(" ".join([flag, *each.words])[:80], each.span)
            for flag, each in given.items()
            if parser.options[flag].dest == name
        ]

    unknown = {parser.options[flag].dest for flag, each in given.items() if each.unknown}
    if run.flags.open_args:
        unknown.update(parser.defaults)
    outcome = reader.follow(validate) if built.finished else built._replace(refusals=[])
    yield from refusal_findings(outcome, "slime", run.span, stated, unknown, earlier)


@per_context
def _parser(context: Context) -> tuple[Reader, Parser, Outcome]:
    """slime's own options. Megatron's and SGLang's stay unknown."""
    reader = Reader(Files(context.project.root), {**NAMES, "reset_arg": Builtin(_reset)})
    parser = Parser()

    def build(python: state.Run) -> None:
        add = reader.call(python, _MODULE, "get_slime_extra_args_provider")
        # As a class, it is not lost when SGLang's code, which is not read, gets hold of it.
        group = call(python, parser.as_value(python).attrs["add_argument_group"], [], {})
        call(python, add, [group], {})

    return reader, parser, reader.follow(build)


def _reset(python: state.Run, parser: Any, name: Any, **keywords: Any) -> None:
    """slime gives one of Megatron's options another default."""
    if "default" in keywords:
        call(python, attribute(python, parser, "add_argument"), [name], keywords)
