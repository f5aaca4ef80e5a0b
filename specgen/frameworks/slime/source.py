"""Follows slime's own parser and `slime_validate_args` with a launch's flags."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from specgen.core.diagnostics import Finding, Note
from specgen.core.values import Setting
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.megatron.flags import releases_with
from specgen.frameworks.program.rules import TRAINER_ARGUMENT
from specgen.frameworks.slime.flags import check_flags
from specgen.frameworks.slime.launch import SlimeRun
from specgen.frameworks.slime.rules import SFT_TEMPLATE
from specgen.frameworks.source import refusal_findings
from specgen.python import state
from specgen.python.files import Files
from specgen.python.objects import attribute, call
from specgen.python.outcome import Outcome
from specgen.python.reader import Reader
from specgen.python.stand_ins.argparse import NAMES, BadValue, Option, Parser, parsed
from specgen.python.stand_ins.command_line import refused_value
from specgen.python.values import Builtin, GaveUp, Object, Partial

_MODULE = "slime.utils.arguments"
_ENTRIES = ("train.py", "train_async.py")
"""Another entry may add options, or change their defaults."""
_SFT = "slime.rollout.sft_rollout"
_SFT_NEEDS_MESSAGES = {
    "slime.utils.data": "output_prompt = tokenizer.apply_chat_template(",
    _SFT: "messages = sample.prompt\n",
}


def check_source(
    run: SlimeRun, context: Context, root: Path, coverage: Coverage, earlier: Sequence[Finding]
) -> Iterator[Finding]:
    """Report what slime's source refuses. `root` holds the `slime` package."""
    if (run.flags.entry or "").rpartition("/")[2] not in _ENTRIES:
        return
    coverage.claim(Aspect.START_UP)
    coverage.sources.add(context.project.relative(root / "slime") + "/")
    reader, parser, built = _parser(context, root)
    if built.finished and run.on_megatron:
        yield from check_flags(run, context, root, parser, coverage)
    yield from _templated_sft(run, reader.files)
    given = {flag: each for flag, each in run.flags.args.items() if flag in parser.options}

    def validate(python: state.Run) -> BadValue | None:
        words = {flag: _words(parser.options[flag], each) for flag, each in given.items()}
        try:
            values = parsed(python, parser, words, complete=not run.flags.open_args)
        except BadValue as bad:
            if releases_with(bad.flag):  # Megatron's own option is in force, not slime's copy.
                raise GaveUp(f"its parser does not take {bad.word[:60]!r} for {bad.flag}") from None
            return bad
        reader.call(python, _MODULE, "slime_validate_args", Object(None, Partial(values)))
        return None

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
    if isinstance(bad := outcome.value, BadValue):
        mistake = refused_value(parser.options[bad.flag], bad, bad.flag)
        span, facts = given[bad.flag].span, [bad.flag, bad.word]
        yield TRAINER_ARGUMENT.at(span, f"slime {mistake.message}", hint=mistake.hint, facts=facts)
    yield from refusal_findings(outcome, "slime", run.span, stated, unknown, earlier)


def _templated_sft(run: SlimeRun, files: Files) -> Iterator[Finding]:
    args = run.flags.args
    template, function = args.get("--apply-chat-template"), args.get("--rollout-function-path")
    if not (template and function and function.words == (f"{_SFT}.generate_rollout",)):
        return
    paths = {files.module_path(module): words for module, words in _SFT_NEEDS_MESSAGES.items()}
    if all(path and words in files.text(path) for path, words in paths.items()):
        message = "--apply-chat-template turns the messages into text, which SFT cannot mask"
        note = Note("the SFT rollout needs a list of messages", function.span)
        yield SFT_TEMPLATE.at(template.span, message, note, hint="remove the flag")


def _words(option: Option, setting: Setting) -> Sequence[str] | None:
    """Return the words that the option takes. slime drops any further ones."""
    return None if setting.unknown else setting.words[: 1 if option.nargs is None else None]


@per_context
def _parser(context: Context, root: Path) -> tuple[Reader, Parser, Outcome]:
    """Read slime's own options. Megatron's and SGLang's stay unknown."""
    files = Files(context.project.root, search=[context.project.relative(root)])
    reader = Reader(files, {**NAMES, "reset_arg": Builtin(_reset)})
    parser = Parser()

    def build(python: state.Run) -> None:
        add = reader.call(python, _MODULE, "get_slime_extra_args_provider")
        # As a class, it is not lost when SGLang's code, which is not read, gets hold of it.
        group = call(python, parser.as_value(python).attrs["add_argument_group"], [], {})
        call(python, add, [group], {})

    return reader, parser, reader.follow(build)


def _reset(python: state.Run, parser: Any, name: Any, **keywords: Any) -> None:
    """Stand in for `reset_arg`, which gives one of Megatron's options another default."""
    if "default" in keywords:
        call(python, attribute(python, parser, "add_argument"), [name], keywords)
