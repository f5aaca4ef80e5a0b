"""What an entry script, such as pretrain_gpt.py, adds to Megatron's own start-up."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from specgen.frameworks.megatron.claim import is_pretraining
from specgen.frameworks.megatron.source import ARGUMENTS
from specgen.python.objects import call, invoke
from specgen.python.operators import PLAIN, how_known, is_whole
from specgen.python.reader import Reader, Stop
from specgen.python.stand_ins.argparse import Parser
from specgen.python.state import Run
from specgen.python.values import MISSING, SOMETHING, UNKNOWN, Function, Object, Partial, Unknown

_UNUSUAL = {"use_checkpoint_args": False, "yaml_cfg": None}
"""These are dealt with for each launch, so the script is followed as if they were off."""


class MegatronEntry(NamedTuple):
    parser: Parser
    followed: bool = False
    """Whether the script is known to call `validate_args`, and with what."""
    closed: bool = False
    """Whether the parser is known to refuse every other flag."""
    defaults: dict[str, Any] = {"tokenizer_type": SOMETHING}  # noqa: RUF012
    set_before: Sequence[str] = ()
    set_after: Sequence[str] = ()
    """The arguments that the script may set itself, before and after `validate_args`."""
    from_checkpoint: bool = False
    builds_groups: bool = True
    builds_config: bool = True


class _EntryHooks:
    """Hooks that note how the script calls `parse_args` and `validate_args`."""

    def __init__(self) -> None:
        self.namespace = Object(None, Partial(_UNUSUAL))
        self.provider: Any = UNKNOWN
        self.lenient: Any = UNKNOWN
        self.defaults: dict[str, Any] | None = None
        self.from_checkpoint = False

    def parse_args(self, run: Run, function: Function, args: list[Any], named: Any) -> Any:
        if function.outer.module.path != ARGUMENTS:
            return invoke(run, function, args, named)
        given = dict(zip(function.names, args, strict=False)) | named
        self.provider = given.get("extra_args_provider")
        self.lenient = given.get("ignore_unknown_args", False)
        return self.namespace

    def validate_args(self, run: Run, function: Function, args: list[Any], named: Any) -> Any:
        if function.outer.module.path != ARGUMENTS:
            return invoke(run, function, args, named)
        given: list[Any] = [*args, *named.values(), {}]
        namespace, defaults = given[:2]
        intact = namespace is self.namespace and id(namespace.attrs) not in run.lost
        if intact and not run.uncertain and type(defaults) is dict and is_whole(run, defaults):
            self.defaults = {
                key: each if how_known(run, each) == PLAIN and type(each) is not list else UNKNOWN
                for key, each in defaults.items()
            }
        raise Stop

    def load_args_from_checkpoint(self, run: Run, *_: Any) -> None:
        self.from_checkpoint = True


def read_entry(reader: Reader, base: Parser, path: str) -> MegatronEntry:
    watch = _EntryHooks()
    names = ("parse_args", "validate_args", "load_args_from_checkpoint")
    reader.follow(
        lambda run: reader.main(run, path), hooks={name: getattr(watch, name) for name in names}
    )
    options = watch.provider.maybe if type(watch.provider) is Unknown else (watch.provider,)
    providers = [
        each for each in options if type(each) is not Unknown and each not in (None, MISSING)
    ]
    parser = Parser(base)

    def add_options(run: Run) -> None:
        for provider in providers:
            call(run, provider, [parser.as_value(run)], {})
        parser.finish(run)

    added = reader.follow(add_options)
    if watch.defaults is None:
        return MegatronEntry(parser)
    text = reader.files.text(path)
    known = bool(options) and not any(type(each) is Unknown for each in options)
    return MegatronEntry(
        parser,
        followed=True,
        closed=known and added.finished and parser.whole and watch.lenient is False,
        defaults=watch.defaults,
        set_before=sorted(watch.namespace.attrs.keys() - _UNUSUAL.keys()),
        set_after=sorted(re.findall(r"""args(?:\.|, *['"])(\w+)(?: *[-+*/]?=[^=]|['"],)""", text)),
        from_checkpoint=watch.from_checkpoint,
        builds_groups=not re.search("skip_mpu_init|skip_model_parallel_init", text),
        builds_config=is_pretraining(path) or bool(re.search(r"(gpt|hybrid|mamba)_builder", text)),
    )
