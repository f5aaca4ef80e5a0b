"""How a Megatron rule is written: a family of table rows and small functions.

    HEADS = Family("heads-tp", "TP divides the attention heads.", fails="...", passes="...")
    HEADS.needs("--a", "--b or --c=x|y", since=12)      # a row

    @HEADS.check()
    def _(m: Sizes) -> Problems:                         # a function
        \"\"\"What must hold, for the rule's documentation.\"\"\"

A row's terms are `--flag` (given, and not zero), `--flag=a|b`, either after `no `, and the names
in `_NAMED`. A row that starts with a flag applies only where that flag is given.
Where a row needs a flag, a zero is a value like any other.

Where Megatron's source is read, it decides what start-up refuses. So a check of what fails later,
when the model is built or at the first step, is marked `late`. `later` can also say which launches
reach that code, and quote it: a source that lacks those words overrules the check.

`fails` and `passes` are added to `BASE_EXAMPLE`; the tests run both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from specgen.core.diagnostics import Severity
from specgen.core.registry import Rule, define
from specgen.core.sizes import Size
from specgen.frameworks.megatron.flags import release_range
from specgen.frameworks.megatron.sizes import Sizes

BASE_EXAMPLE = (
    "CUDA_DEVICE_MAX_CONNECTIONS=1 --num-layers 16 --hidden-size 1024 --num-attention-heads 16 "
    "--seq-length 1024 --max-position-embeddings 4096 --micro-batch-size 1 "
    "--global-batch-size 64 --train-iters 100 --eval-interval 50 --lr 1e-4 --bf16 "
    "--disable-bias-linear"
)


class Problem(NamedTuple):
    message: str
    causes: tuple[Size | str, ...]
    """Sizes, flags and variable names, the likeliest culprit first."""
    hint: str | None
    severity: Severity | None
    late: bool
    policy: bool
    """Megatron accepts it, and only the project forbids it."""
    in_older_releases: str = ""
    """Why releases that are still in use accept it. It is a warning if the release is a guess."""


def problem(
    message: str,
    *causes: Size | str,
    hint: str | None = None,
    severity: Severity | None = None,
    late: bool = False,
    policy: bool = False,
) -> Problem:
    return Problem(message, causes, hint, severity, late, policy)


Problems = Iterator[Problem]
Function = Callable[[Sizes], Problems]
Scope = Callable[[Sizes], bool]


class RuleCheck(NamedTuple):
    family: Family
    run: Function
    text: str
    since: int | None
    until: int | None
    trigger: str | None = None
    """A flag without which the check has nothing to say."""
    late: bool = False
    scope: Scope | None = None
    """Whether the launch reaches the code that fails."""
    quote: str = ""
    """A file under megatron/, a colon, and words of that code."""

    def holds_in(self, release: int) -> bool:
        return (self.since or release) <= release <= (self.until or release)


FAMILIES: dict[str, Family] = {}


class Family:
    """One rule id. `layout` rules are those that repairs and `--suggest` must satisfy."""

    def __init__(
        self,
        id: str,
        summary: str,
        *,
        fails: str,
        passes: str,
        layout: bool = False,
        late: bool = False,
        severity: Severity = "error",
    ) -> None:
        self.id, self.summary, self.layout = id, summary, layout
        self.fails, self.passes = fails, passes
        self._when: tuple[bool, Scope | None, str] = late, None, ""
        self.checks: list[RuleCheck] = []
        subject = "Megatron layouts" if layout else "Megatron flags"
        self.rule: Rule = define(id, severity, self._doc, subject=subject, one_per_place=layout)
        FAMILIES[id] = self

    def later(self, scope: Scope | None = None, quote: str = "") -> Family:
        """Mark the checks that are added from here on as late, with this scope and quote."""
        self._when = True, scope, quote
        return self

    def check(
        self, since: int | None = None, until: int | None = None, *, given: str | None = None
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.checks.append(
                RuleCheck(self, function, function.__doc__ or "", since, until, given, *self._when)
            )
            return function

        return register

    def needs(
        self, when: str, wanted: str, since: int | None = None, until: int | None = None
    ) -> Family:
        """Where all the terms of `when` hold, one of the terms of `wanted` must."""
        return self._row(when, "needs", wanted, since, until)

    def excludes(
        self, when: str, barred: str, since: int | None = None, until: int | None = None
    ) -> Family:
        """Where all the terms of `when` hold, none of the terms of `barred` may."""
        return self._row(when, "excludes", barred, since, until)

    def _row(self, when: str, verb: str, then: str, since: int | None, until: int | None) -> Family:
        conditions, terms = when.split(" and "), then.split(" or ")

        def run(m: Sizes) -> Problems:
            for term in conditions:
                if not _holds(m, term):
                    return
            test = _is_met if verb == "needs" else _holds
            hit = next((term for term in terms if test(m, term)), None)
            if (hit is None) == (verb == "needs"):
                involved = [*conditions, *([hit] if hit else terms)]
                causes = [cause for term in involved for cause in _causes(m, term)]
                yield problem(_sentence(when, verb, hit or then), *causes)

        trigger = conditions[0].partition("=")[0] if when.startswith("--") else None
        self.checks.append(
            RuleCheck(self, run, f"{when}\0{verb}\0{then}", since, until, trigger, *self._when)
        )
        return self

    def _doc(self) -> str:
        lines = [self.summary, ""]
        for check in self.checks:
            row = check.text.split("\0")
            text = (
                _sentence(row[0], row[1], row[2], "`") + "."
                if len(row) == 3
                else " ".join(check.text.split())
            )
            limited = check.since or check.until
            lines.append(
                f"- {text}" + (f" ({release_range(check.since, check.until)})" if limited else "")
            )
        lines += ["", "Added to a small valid config on 8 GPUs:", ""]
        return "\n".join([*lines, f"    fails:   {self.fails}", f"    passes:  {self.passes}"])


def _distributed_optimizer(m: Sizes) -> bool:
    return bool(m["--use-distributed-optimizer"] or m["--use-megatron-fsdp"])


def _recompute(m: Sizes) -> str | None:
    return "selective" if m["--recompute-activations"] else m["--recompute-granularity"]


_RECOMPUTE_FLAGS = ("--recompute-activations", "--recompute-granularity")
_NAMED: dict[str, tuple[Callable[[Sizes], object], tuple[str, ...]]] = {
    "experts": (lambda m: m.experts, ("--num-experts",)),
    "training": (lambda m: m.trains, ()),
    "sequence parallelism with TP > 1": (lambda m: m.sequence_parallel, ("--sequence-parallel",)),
    "an interleaved pipeline": (lambda m: m.interleaved, ()),
    "the distributed optimizer": (_distributed_optimizer, ("--use-distributed-optimizer",)),
    "recomputation": (_recompute, _RECOMPUTE_FLAGS),
    "full recomputation": (lambda m: _recompute(m) == "full", _RECOMPUTE_FLAGS),
    "selective recomputation": (lambda m: _recompute(m) == "selective", _RECOMPUTE_FLAGS),
}


def _size(m: Sizes, term: str) -> Size | None:
    """Return the size in a term such as `TP > 1` or `PP = 1`."""
    name, _, rest = term.partition(" ")
    size: Size | None = getattr(m, name.lower()) if rest in ("> 1", "= 1") else None
    return size


def _holds(m: Sizes, term: str) -> bool:
    if term.startswith("no "):
        return not _holds(m, term[3:])
    if term.startswith("--"):
        flag, _, choices = term.partition("=")
        if choices:
            value = m[flag]
            return any(
                str(v) in choices.split("|")
                for v in (value if isinstance(value, list) else [value])
            )
        setting = m.args.settings.get(flag)
        return bool((setting and setting.unknown) or m[flag])
    if term in _NAMED:
        return bool(_NAMED[term][0](m))
    size = _size(m, term)
    assert size is not None, term
    return (size > 1) == (">" in term)


def _is_met(m: Sizes, term: str) -> bool:
    return term in m.args.values or _holds(m, term)


def _causes(m: Sizes, term: str) -> tuple[Size | str, ...]:
    term = term.removeprefix("no ")
    if term in _NAMED:
        return _NAMED[term][1]
    return (term.partition("=")[0] if term.startswith("--") else _size(m, term) or term,)


def _sentence(when: str, verb: str, then: str, code: str = "") -> str:
    def phrase(term: str) -> str:
        bare = term.removeprefix("no ")
        if not bare.startswith("--"):
            return bare
        flag, _, choices = bare.partition("=")
        return code + f"{flag} {choices}".strip() + code

    first, *others = when.split(" and ")
    words = [f"leaving out {phrase(first)}" if first.startswith("no ") else phrase(first)]
    for term in others:
        joint = "without" if term.startswith("no ") else "in" if term == "training" else "with"
        words.append(f"{joint} {phrase(term)}")
    return f"{' '.join(words)} {verb} {' or '.join(map(phrase, then.split(' or ')))}"
