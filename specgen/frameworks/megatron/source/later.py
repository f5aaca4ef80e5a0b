"""Follows an entry script from the end of start-up to the first microbatch of training."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from specgen.core import limits
from specgen.frameworks.megatron.source.groups import ProcessGroups
from specgen.frameworks.megatron.source.startup import StartUp
from specgen.frameworks.megatron.source.verdict import Verdict
from specgen.python.files import Unreadable
from specgen.python.objects import call, instantiate, invoke
from specgen.python.origins import directly_read
from specgen.python.outcome import Outcome, Refusal
from specgen.python.reader import Reader, Stop
from specgen.python.stand_ins import skipped
from specgen.python.stand_ins.torch import machine
from specgen.python.state import Run
from specgen.python.values import (
    PERHAPS_MISSING,
    SCALARS,
    UNKNOWN,
    Bound,
    Class,
    Function,
    GaveUp,
    Member,
    Object,
    Raised,
    Site,
    Symbol,
    Unknown,
)

_MODEL_BUILDERS = ("build_virtual_pipeline_stages", "get_model")
_ENDS = (
    "evaluate_and_print_results",
    "forward_step",
    "forward_step_helper",
    "recv_forward",
    "combined_forward_backward_step",
)
_VARIABLE = re.compile(r"""environ(?:\[|\.setdefault\()\s*["'](\w+)""")
_CRASHES: dict[str, Callable[[Any], bool]] = {
    "^TypeError: .*('NoneType'|no argument)": lambda value: value is None,
    "^ZeroDivisionError": lambda value: type(value) is int and value == 0,
    "^IndexError": lambda value: type(value) is list,
}
"""By a pattern for the message, the value of an argument that can cause it."""
_SPEC_FIELDS = 20
"""A dataclass with more fields is a config, which all stages share."""
_PLACE_OF_LAYER = ("layer_number", "name", "vp_stage", "pp_layer_offset")


class AfterStartUp:
    def __init__(self, reader: Reader, start_up: StartUp) -> None:
        """`start_up` has run to its end, in another reader."""
        self.reader, self.question = reader, start_up.question
        self.validated, self.environment = start_up.validated, start_up.environment
        self.causes, self.args = start_up.causes, Object()
        self.groups = ProcessGroups(self.args)
        self.built: dict[Any, tuple[Any, Any]] = {}
        self.gaps: list[str] = []
        self.skips_in_model = 0
        self.ended = False
        """Whether the script got to a forward pass, or to the end of `pretrain`."""

    def verdict(self) -> Verdict:
        outcome = self.follow()
        # Code that was skipped outside the model's layers may have changed the arguments.
        sure = outcome.refusals if len(outcome.skipped) == self.skips_in_model else []
        refusals = [found for each in sure if (found := self._confirmed(each))]
        gap = next(iter(self.gaps), outcome.gap)
        for each in outcome.refusals:
            gap = "" if refusals else f"it may stop at {each.place}: {each.message[:200]}"
        if not (gap or refusals or self.ended):
            gap = f"{self.question.entry} does not get to a training step"
        undecided = [self.causes.of(each) for each in outcome.undecided]
        return Verdict(refusals, undecided, not (gap or refusals), gap, [], [])

    def _confirmed(self, refusal: Refusal) -> Refusal | None:
        """Return the refusal if it is certain. A stand-in can cause a crash, so a crash counts only
        if an argument explains it."""
        if refusal.stated or refusal.message.startswith("AssertionError"):
            found = self.causes.of(refusal)
            return found._replace(around=found.around[:1])  # Nearly every flag leads to the model.
        names = [*re.findall(r"no argument '(\w+)'", refusal.message), *refusal.read]
        for words, explains in _CRASHES.items():
            for name in names if re.search(words, refusal.message) else ():
                if name in self.validated and explains(value := self.args.attrs.get(name, UNKNOWN)):
                    unset = f", as the argument {name} is not set" if value is None else ""
                    found = refusal._replace(message=refusal.message + unset, read=[name])
                    return self.causes.of(found)
        return None

    def follow(self) -> Outcome:
        hooks: dict[str, Callable[..., Any]] = {
            **dict.fromkeys(("parse_args", "validate_args"), self._arguments),
            "get_args": skipped(lambda _: self.args),
            "initialize_model_parallel": self.groups.initialize,
            "use_mpu_process_groups": self.groups.collection,
            "ProcessGroupCollection": _plain_instance,
            **dict.fromkeys(_MODEL_BUILDERS, self._first_and_last_stage),
            "build_module": self._layer,
            **dict.fromkeys(("MLP", "build_tokenizer"), self._once),
            "disable_grad_sync": skipped(lambda _: None),
            "Float16Module": _wrapper,
            "import_module": self._spec,
            "divide": _at_caller,
            "load_checkpoint": self._checkpoint,
            "build_train_valid_test_data_iterators": self._data,
            **dict.fromkeys(("pretrain", "train_step"), self._last_call),
            **dict.fromkeys(_ENDS, self._end),
        }
        # Statements at the top of the script are not followed, and may set variables.
        own = _VARIABLE.findall(self.reader.files.text(self.question.entry))
        env = type(self.environment)(self.environment | dict.fromkeys(own, PERHAPS_MISSING))
        around = machine({}, open_env=True, world=self.question.world) | {"os.environ": env}
        return self.reader.follow(self._start, hooks=hooks, externals=around)

    def _start(self, run: Run) -> None:
        run.allow(limits.PYTHON_LATER_STEPS)
        try:
            self.reader.main(run, self.question.entry)
        except Raised as error:
            if error.error.cls is SystemExit and error.site:
                place = f"{error.site.path}:{error.site.node.lineno}"
                raise GaveUp(f"the program exits at {place}") from None
            # The calls on the way say which argument each parameter comes from.
            run.trail.update(dict.fromkeys(filter(None, error.callers[-3:])))
            raise
        finally:
            # Hundreds of others are about tensors and files, and tracing them takes long.
            run.undecided = [each for each in run.undecided if self._reads_flag(each.site)]

    def _reads_flag(self, site: Site | None) -> bool:
        return bool(site and self.causes.among(directly_read(site)))

    def _arguments(self, run: Run, *_: Any) -> Object:
        for name, value in self.validated.items():
            self.args.attrs[name] = value if type(value) in SCALARS else self._carried(run, value)
        return self.args

    def _carried(self, run: Run, value: Any) -> Any:
        """Copy a value into this reader, which has its own classes."""
        kind = type(value)
        if kind in (list, tuple):
            return kind(self._carried(run, each) for each in value)
        if kind is Member and value.cls.module:
            members = getattr(
                self.reader.find(run, value.cls.module, value.cls.name), "members", None
            )
            return (members or {}).get(value.name, UNKNOWN)
        if kind is Unknown and not value.maybe:
            return value
        return value if kind in SCALARS or kind in (Symbol, Member) else UNKNOWN

    def _first_and_last_stage(self, run: Run, function: Function, args: Any, named: Any) -> Any:
        others = len(run.skipped) - self.skips_in_model
        try:
            if self.groups.move_to_last_stage():
                invoke(run, function, args, named)
                self.groups.move_to_first_stage()
            return invoke(run, function, args, named)
        except (GaveUp, Unreadable) as reason:
            self.gaps.append(str(reason))
            return run.unknown()
        finally:
            self.skips_in_model = len(run.skipped) - others

    def _layer(self, run: Run, function: Function, args: list[Any], named: Any) -> Any:
        """Build one layer of each kind, as the others differ only in their number."""
        if args and type(args[0]) is Class:  # It would ask the unread base for a spec's fields.
            return call(run, args[0], args[1:], named)
        return (self._once if "layer_number" in named else invoke)(run, function, args, named)

    def _once(self, run: Run, code: Any, args: list[Any], named: Any) -> Any:
        given = [
            code,
            *args,
            *(each for name, each in named.items() if name not in _PLACE_OF_LAYER),
        ]
        key = tuple(map(_shape, given))
        if key in self.built:
            return self.built[key][1]
        made = (invoke if type(code) is Function else instantiate)(run, code, args, named)
        if not run.uncertain:
            self.built[key] = given, made  # Holding on to the values keeps their ids distinct.
        return made

    def _spec(self, run: Run, function: Function, args: list[Any], named: Any) -> Any:
        """Stand in for Megatron's `import_module`, which takes a module's name and a name in it."""
        match args:
            case [[str(module), str(name)]]:
                return self.reader.find(run, module, name)
        return run.unknown()

    def _checkpoint(self, run: Run, *_: Any) -> Any:
        """Stand in for `load_checkpoint`: the iteration is 0, but the batch size may be any."""
        run.write(self.args.attrs, "consumed_train_samples", UNKNOWN)
        target = getattr(run.site and run.site.node, "targets", [None])[0]
        parts = getattr(target, "elts", [target])  # Forks return more values, or fewer.
        values = [0 if getattr(each, "attr", "") == "iteration" else UNKNOWN for each in parts]
        return tuple(values) if hasattr(target, "elts") else values[0]

    def _data(self, run: Run, function: Function, args: list[Any], named: Any) -> Any:
        """Follow it for one virtual stage. The ranks agree through a tensor that there is data."""
        if run.uncertain or function not in self.built:
            self.built[function] = None, invoke(run, function, args, named)
        run.write(self.args.attrs, "do_train", True)
        return self.built[function][1]

    def _last_call(self, run: Run, function: Function, args: list[Any], named: Any) -> None:
        invoke(run, function, args, named)
        self._end(run)

    def _end(self, run: Run, *_: Any) -> None:
        self.ended = True
        raise Stop


def _plain_instance(run: Run, cls: Class, args: list[Any], named: Any) -> Object:
    return Object(cls, dict(named))


def _wrapper(run: Run, cls: Class, args: list[Any], named: Any) -> Any:
    """Build a model's wrapper and keep its config, which PyTorch's `add_module` would hide."""
    made = instantiate(run, cls, args, named)
    for each in args if type(made) is Object else ():
        if type(each) is Object and "config" in each.attrs:
            run.write(made.attrs, "config", made.attrs.get("config", each.attrs["config"]))
            run.write(made.attrs, "module", each)
    return made


def _shape(value: Any) -> Any:
    """Return a key that equal specs share, as each pipeline stage makes its own."""
    kind = type(value)
    if kind is Object and len(value.attrs) < _SPEC_FIELDS and value.cls and value.cls.fields:
        return value.cls, _shape(value.attrs)
    if kind is dict:
        return tuple((name, _shape(each)) for name, each in value.items())
    if kind in (list, tuple, Bound):
        return tuple(map(_shape, value))
    return value if kind in SCALARS else id(value)


def _at_caller(run: Run, function: Function, args: list[Any], named: Any) -> Any:
    """Report a refusal at the call of a helper, as that line says which sizes are meant."""
    try:
        return invoke(run, function, args, named)
    except Raised as error:
        error.site = None
        raise
