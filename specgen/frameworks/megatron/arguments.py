"""A MegatronLaunch's arguments as one release's parser would read them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from specgen.core.sizes import UnknownSize
from specgen.core.values import Setting
from specgen.core.wording import listing, suggestion
from specgen.frameworks.megatron.flags import Flag, find_flag
from specgen.frameworks.megatron.patterns import layer_list
from specgen.frameworks.megatron_launch import MegatronLaunch

if TYPE_CHECKING:
    from specgen.frameworks.megatron.source.source import Program

TP = "--tensor-model-parallel-size"
PP = "--pipeline-model-parallel-size"
CP = "--context-parallel-size"
EP = "--expert-model-parallel-size"
ETP = "--expert-tensor-parallel-size"
LAYERS_PER_CHUNK = "--num-layers-per-virtual-pipeline-stage"
CHUNKS = "--num-virtual-stages-per-pipeline-rank"
FIRST = "--decoder-first-pipeline-num-layers"
LAST = "--decoder-last-pipeline-num-layers"
LAYOUT = "--pipeline-model-parallel-layout"
ACCOUNTING = ("--account-for-embedding-in-pipeline-split", "--account-for-loss-in-pipeline-split")
MBS = "--micro-batch-size"
GBS = "--global-batch-size"

# With --use-checkpoint-args the checkpoint fills the first set where absent, and always the second.
_MODEL_SHAPE = frozenset(
    [
        "--num-layers",
        "--encoder-num-layers",
        "--hidden-size",
        "--ffn-hidden-size",
        "--seq-length",
        "--encoder-seq-length",
        "--num-attention-heads",
        "--kv-channels",
        "--max-position-embeddings",
        "--hybrid-layer-pattern",
    ]
)
_MODEL_KIND = frozenset(
    [
        "--num-query-groups",
        "--group-query-attention",
        "--position-embedding-type",
        "--no-position-embedding",
        "--use-rotary-position-embeddings",
        "--disable-bias-linear",
        "--squared-relu",
        "--swiglu",
        "--untie-embeddings-and-output-weights",
        "--mtp-num-layers",
        "--spec",
        "--num-experts",
        "--moe-layer-freq",
        "--moe-ffn-hidden-size",
        "--moe-router-topk",
        "--moe-router-pre-softmax",
        "--moe-grouped-gemm",
        "--moe-shared-expert-intermediate-size",
        "--moe-router-score-function",
        "--moe-router-enable-expert-bias",
        "--mamba-head-dim",
        "--mamba-num-groups",
        "--mamba-num-heads",
        "--hybrid-override-pattern",
    ]
)
_HETEROGENEOUS = (
    "--heterogeneous-layers-config-path",
    "--heterogeneous-layers-config-encoded-json",
)
# The parser takes any integer for these, and Megatron later divides by it.
_POSITIVE = frozenset(
    [
        TP,
        PP,
        CP,
        EP,
        ETP,
        LAYERS_PER_CHUNK,
        CHUNKS,
        MBS,
        GBS,
        "--num-attention-heads",
        "--hidden-size",
        "--num-distributed-optimizer-instances",
        "--eval-micro-batch-size",
        "--mamba-num-groups",
        "--mamba-head-dim",
        "--mamba-num-heads",
        "--tensor-parallel-num-weight-shards",
        "--expert-tensor-parallel-num-weight-shards",
    ]
)
_LIKE_A_FLAG = re.compile(r"-(?!\.?\d)[^ ]+")
"""Python 3.14 takes more words for negative numbers than older ones do, such as `-1e3`."""
_CONVERTERS: dict[str | None, Any] = {
    "int": int,
    "float": float,
    "moe_freq_type": layer_list,
    "no_rope_freq_type": layer_list,
    "la_freq_type": layer_list,
}


class AlreadyReported(Exception):
    """A rule needs a value that another rule has refused."""


class RefusedValue(Exception):
    """The parser refuses a value."""

    def __init__(self, message: str, hint: str | None = None, *, choice: bool = False) -> None:
        super().__init__(message)
        self.hint, self.choice = hint, choice


class Arguments:
    """Parsed flags, each under its first spelling. A switch reads True when it is given."""

    def __init__(
        self, launch: MegatronLaunch, release: int, program: Program | None = None
    ) -> None:
        """With `program`, the flags are those of its source, and not those of the release."""
        self.launch, self.release, self.program = launch, release, program
        self._reshaped: set[str] = set()
        self.settings: dict[str, Setting] = {}
        self.values: dict[str, Any] = {}
        self.source_values: dict[str, Any] = {}
        """Those of another kind than the built-in rules compute with, so not in `values`."""
        self.refused: dict[str, RefusedValue] = {}
        self.unknown_flags: dict[str, Setting] = {}
        """Flags that this release's parser does not have."""
        for spelling, setting in launch.args.items():
            self._take(spelling, setting)
        for spelling, setting in launch.replaced:
            self._take_replaced(spelling, setting)
        self.other_flags = list(self.unknown_flags)
        """The same, with those that the checkout turns out to define."""
        self._always_unknown, self._unknown_if_absent = self._outside_sources()
        self.complete = not (launch.open_args or self._always_unknown or self._unknown_if_absent)
        """Whether a flag that is absent is known to hold its default."""

    def flag(self, spelling: str) -> Flag | None:
        return self.program.flag(spelling) if self.program else find_flag(spelling, self.release)

    def setting(self, name: str) -> Setting | None:
        """Return a flag or an environment variable as the launch gives it."""
        return self.settings.get(name) or self.unknown_flags.get(name) or self.launch.env.get(name)

    def _take(self, spelling: str, setting: Setting) -> None:
        spelling, equals, attached = spelling.strip().partition("=")
        if equals:
            setting = setting._replace(words=(attached, *setting.words), attached=True)
        flag = self.flag(spelling)
        if flag is None:
            self.unknown_flags[spelling] = setting
            return
        values = self.values
        if self.program and flag.name in self.program.reshaped:
            self._reshaped.add(flag.name)
            values = self.source_values
        self.settings[flag.name] = setting
        if not setting.unknown:
            try:
                values[flag.name] = _in_range(flag, _parse(flag, setting))
            except RefusedValue as refusal:
                self.refused[flag.name] = refusal

    def _take_replaced(self, spelling: str, setting: Setting) -> None:
        """Check an earlier value of a repeated flag, since argparse stops at any bad value."""
        flag = self.flag(spelling)
        if flag is None or setting.unknown or flag.name in self.refused:
            return
        try:
            _parse(flag, setting)
        except RefusedValue as refusal:
            self.settings[flag.name], self.refused[flag.name] = setting, refusal
            self.values.pop(flag.name, None)
            self.source_values.pop(flag.name, None)

    def _outside_sources(self) -> tuple[dict[str, str], dict[str, str]]:
        always: dict[str, str] = {}
        if_absent: dict[str, str] = {}
        if self.launch.layout_only:
            absent = _MODEL_SHAPE - {"--hybrid-layer-pattern", "--encoder-num-layers"}
            # A model whose whole shape is given, and no experts with it, is a dense one.
            experts = set() if "--hidden-size" in self.settings else {"--num-experts"}
            if_absent = dict.fromkeys(absent | experts, self.launch.model_unknown)
        if any(flag in self.settings for flag in _HETEROGENEOUS):
            reason = "the heterogeneous layers config sets the model's shape"
            always = dict.fromkeys(_MODEL_SHAPE | _MODEL_KIND, reason)
        if "--use-checkpoint-args" in self.settings:
            reason = "--use-checkpoint-args takes the model's shape from the checkpoint"
            always, if_absent = (
                dict.fromkeys(_MODEL_KIND, reason),
                dict.fromkeys(_MODEL_SHAPE, reason),
            )
            if self.release < 10 or "--use-mp-args-from-checkpoint-args" in self.settings:
                always |= dict.fromkeys((TP, PP, EP), "the checkpoint sets the parallel sizes")
        for flag in self.unknown_flags if self.program else ():
            if find_flag(flag, self.release):
                always[flag] = f"{flag} is given, but the source has renamed or removed it"
        return always, if_absent

    def __getitem__(self, name: str) -> Any:
        """Return the value in force: given, default, or None for a flag that the release lacks."""
        if name in self._always_unknown and find_flag(name, self.release):
            raise UnknownSize(self._always_unknown[name])
        if name in self._reshaped:
            raise UnknownSize(f"{name} takes another kind of value in this source")
        if name in self.values:
            return self.values[name]
        if name in self.refused:
            raise AlreadyReported
        if name in self.settings:
            setting = self.settings[name]
            raise UnknownSize(f"{setting.spelling or name} is not known: {setting.unknown}")
        flag = find_flag(name, self.release)
        if flag is None:
            return None
        if not self.complete and (
            reason := self._unknown_if_absent.get(name, self.launch.open_args)
        ):
            raise UnknownSize(reason)
        if self.program and (own := self.program.flag(name)):
            flag = flag if own.default is None or name in self.program.reshaped else own
        return flag.default if flag.takes_value else False

    def given(self, name: str) -> bool:
        """Whether the flag is on the command line, whatever its value."""
        if name in self.settings:
            return True
        if not self.complete:
            self[name]  # Raises if something else may supply it.
        return False

    def env(self, name: str) -> str | None:
        setting = self.launch.env.get(name)
        if setting is None:
            if self.launch.open_env:
                raise UnknownSize(f"{name} is not known: {self.launch.open_env}")
            return None
        if setting.unknown:
            raise UnknownSize(f"{name} is not known: {setting.unknown}")
        return " ".join(setting.words)

    def as_written(self) -> Arguments:
        """Return a copy in which absent flags hold their defaults, whatever else may set them."""
        other = self.changed({})
        other.complete, other._always_unknown = True, {}
        return other

    @property
    def overridden(self) -> set[str]:
        """Why flags may not hold the values that are written."""
        return set(self._always_unknown.values())

    def changed(self, changes: Mapping[str, object], world: int | None = None) -> Arguments:
        """Return a copy with other values for some flags, or another world size."""
        other = object.__new__(Arguments)
        other.__dict__.update(self.__dict__)
        other.values = {**self.values, **changes}
        added = {name: Setting((str(value),), self.launch.span) for name, value in changes.items()}
        other.settings = {**added, **self.settings}
        if self.program and (own := self.program.reshaped.intersection(changes)):
            # The source converts these from their words, but the new values are known.
            other._reshaped = self._reshaped - own
            other.settings |= {n: other.settings[n]._replace(words=added[n].words) for n in own}
        if world is not None:
            other.launch = self.launch._replace(world=self.launch.world._replace(size=world))
        return other


def _parse(flag: Flag, setting: Setting) -> Any:
    words = setting.words
    if not flag.takes_value:
        if words:
            off = words[0].lower() in ("false", "no", "off", "null", "0")
            hint = (
                "leave the flag out to switch it off"
                if off
                else "a switch stands alone; in a config it is `true`, in lower case"
            )
            raise RefusedValue(f"takes no value, but is followed by {words[0]!r}", hint)
        return True
    count = 1 if flag.nargs is None else int(flag.nargs) if str(flag.nargs).isdigit() else None
    if not words and flag.nargs not in ("*", "?"):
        raise RefusedValue("needs a value")
    is_needed = flag.nargs == "+" or count is not None
    if is_needed and words and not setting.attached and _LIKE_A_FLAG.fullmatch(words[0]):
        hint = f"write {flag.name}={words[0][:60]}"
        raise RefusedValue(f"needs a value, and argparse takes {words[0][:60]!r} for a flag", hint)
    if count is not None and len(words) != count:
        wanted = "one value" if count == 1 else f"{count} values"
        raise RefusedValue(f"takes {wanted}, but gets {len(words)}: {listing(words, 4)}")
    values = [_convert(flag, word) for word in words]
    return values[0] if flag.nargs is None else values


def _convert(flag: Flag, word: str) -> Any:
    try:
        value = _CONVERTERS.get(flag.type, str)(word)
    except ValueError as error:
        kind = {"int": "a whole number", "float": "a number"}.get(flag.type or "")
        problem = f"takes {kind}, not" if kind else f"is refused, as {error}:"
        raise RefusedValue(f"{problem} {word[:60]!r}") from None
    if flag.choices and value not in flag.choices:
        raise RefusedValue(
            f"cannot be {word[:60]!r}", suggestion(word, map(str, flag.choices)), choice=True
        )
    return value


def _in_range(flag: Flag, value: Any) -> Any:
    """Refuse what argparse takes, and Megatron cannot compute with."""
    if type(value) is int:
        if value < 1 and flag.name in _POSITIVE:
            raise RefusedValue(f"must be at least 1, not {value}")
        if abs(value) >= 2**63:
            raise RefusedValue("is too large for a 64-bit integer")
    elif type(value) is list:
        return [_in_range(flag, each) for each in value]
    return value
