"""A test case's model_config.yaml: arguments, environment, and what is compared."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cached_property, lru_cache

from specgen.core.diagnostics import InvalidInput
from specgen.core.values import Setting
from specgen.files.nodes import Document, MapNode, Node, Scalar, elements, is_null

DEFAULT_METRICS = ("lm loss", "num-zeros")
VARIABLE = re.compile(r"\$(?:[A-Za-z_]\w*|\{[A-Za-z_]\w*(?::?-[\w./:,=+@%-]*)?\})", re.ASCII)
_LENGTH = re.compile(
    r"((trainer|train|training|grpo|sft|dpo|rm|distillation)\.)?"
    r"((max|total)_(num_)?|(max_|total_|num_)?train(ing)?_)(steps|iters|iterations)"
    r"|training\.steps|num_rollout|max_updates?"
)
"""What trainers call their number of steps, without dashes in front and with underscores."""
_VAGUE_LENGTHS = ("steps", "num_steps", "iters", "num_iters", "iterations", "num_iterations")
"""Beside one of the names above, these mean something else."""


class NotCompared(Enum):
    """Why a config's runs are compared with no golden."""

    SKIPPED = "its config sets SKIP_PYTEST"
    LIGHTWEIGHT = "its config sets ENABLE_LIGHTWEIGHT_MODE"
    CHECKPOINTS = "it compares checkpoints with each other"
    NOT_FROZEN = "its MODE is compared only with TEST_TYPE frozen-start"
    NO_METRICS = "its config lists no METRICS"


class ModelConfig:
    def __init__(self, document: Document, root: MapNode) -> None:
        self.document, self.root = document, root
        self._checked: set[str] = set()
        self._arguments: dict[tuple[str, object], dict[str, Setting]] = {}

    @property
    def path(self) -> str:
        return self.document.path

    @property
    def perf(self) -> bool:
        """Whether this is an inference benchmark's config, which has its own keys."""
        return "MODEL" in self.root.values and "MODEL_ARGS" not in self.root.values

    @property
    def test_type(self) -> str | None:
        return self.root.text("TEST_TYPE")

    @cached_property
    def mode(self) -> str:
        """pretraining, inference, rl or perf."""
        return "perf" if self.perf else self.root.text("MODE") or "pretraining"

    @property
    def resumes(self) -> bool:
        return self.test_type in ("ckpt-resume", "frozen-resume")

    @property
    def metrics(self) -> tuple[str, ...]:
        """The listed metrics. Only pretraining has a default, for when the key is absent."""
        if "METRICS" not in self.root.values and self.mode == "pretraining":
            return DEFAULT_METRICS
        return self.root.texts("METRICS")

    def checked(self, key: str) -> Node | None:
        """The value of `key`. Raises if it has another shape: a misspelled bound must not pass."""
        if (node := self.root.get(key)) is not None and key not in self._checked:
            from specgen.files.schema import check_shape

            part = MapNode(*self.root.span)
            part.keys[key], part.values[key] = self.root.keys[key], node
            if found := check_shape(self.document._replace(root=part), "model-config"):
                raise InvalidInput([each._replace(severity="error") for each in found])
            self._checked.add(key)
        return node

    @property
    def approximate(self) -> bool:
        switches = ("NVTE_ALLOW_NONDETERMINISTIC_ALGO", "NON_DETERMINSTIC_RESULTS")
        return any(self.variable(name) == "1" for name in switches)

    @cached_property
    def not_compared(self) -> NotCompared | None:
        """Why a run of this config is compared with no golden. None if it is compared."""
        if self.test_type != "release" and self.variable("SKIP_PYTEST") == "1":
            return NotCompared.SKIPPED
        if self.test_type != "release" and self.variable("ENABLE_LIGHTWEIGHT_MODE") == "true":
            return NotCompared.LIGHTWEIGHT
        if self.test_type == "checkpoint-consistency":
            return NotCompared.CHECKPOINTS
        if self.mode in ("inference", "rl") and self.test_type != "frozen-start":
            return NotCompared.NOT_FROZEN
        if not self.perf and not self.metrics:
            return NotCompared.NO_METRICS
        return None

    @property
    def reads_metrics(self) -> bool:
        """Whether what METRICS lists has any effect."""
        return self.not_compared in (None, NotCompared.NO_METRICS)

    @cached_property
    def blocks(self) -> list[str]:
        """The keys that hold arguments: MODEL_ARGS, and MODEL_ARGS_<n> for run n."""
        return [key for key in self.root.values if re.fullmatch(r"MODEL_ARGS(_\d+)?", key)]

    @property
    def env(self) -> dict[str, Setting]:
        nodes = self.root.mapping("ENV_VARS").values
        return {
            name: _setting((node.text,), node)
            for name, node in nodes.items()
            if isinstance(node, Scalar)
        }

    def variable(self, name: str) -> str | None:
        return self.root.mapping("ENV_VARS").text(name)

    def arguments(
        self, block: str = "MODEL_ARGS", read: Callable[[Node], Setting] | None = None
    ) -> dict[str, Setting]:
        """`read` takes the place of `argument`, for a harness that splits values in its own way."""
        if (block, read) not in self._arguments:
            nodes = self.root.mapping(block).values.items()
            self._arguments[block, read] = {flag: (read or argument)(node) for flag, node in nodes}
        return dict(self._arguments[block, read])


def parse_model_config(document: Document) -> ModelConfig:
    root = document.root
    if isinstance(root, MapNode):
        config = ModelConfig(document, root)
        sections = (root.get(key) for key in ("ENV_VARS", *config.blocks))
        if all(section is None or isinstance(section, MapNode) for section in sections):
            return config
    from specgen.files.schema import check_shape

    raise InvalidInput(check_shape(document, "model-config"))


def argument(node: Node) -> Setting:
    """The words that a value puts after its flag.

    Values keep their source text, so `false` and `1e-2` are passed as written.
    """
    if isinstance(node, Scalar):
        return scalar_argument(node.text, node)
    items = list_items(node)
    words = (word for item in items for word in (item.text.split() if item.plain else [item.text]))
    return _setting(tuple(words), node)


def list_items(node: Node) -> list[Scalar]:
    return [item for item in elements(node) if isinstance(item, Scalar) and not is_null(item)]


def scalar_argument(text: str, node: Node) -> Setting:
    if text in ("true", ""):
        return _setting((), node)
    if text[0] == "[" and text.find("]") == len(text) - 1 > 1:
        return _setting(tuple(text[1:-1].split()), node)
    return _setting((text,), node)


def _setting(words: tuple[str, ...], node: Node) -> Setting:
    for word in words:
        if "$" in word and (variable := re.search(r"\$\{[^}]*\}|\$\w+|\$\(", word)):
            return Setting(words, node.span, f"it comes from {variable[0]}")
    return Setting(words, node.span)


def last_step(args: Mapping[str, Setting], *, to_the_end: bool = False) -> int | None:
    """The last training step that these arguments run, if they state it.

    `to_the_end` ignores --exit-interval, which Megatron-LM's launcher overwrites with
    --train-iters in every pretraining test but a release.
    """
    named = {
        name: " ".join(each.words) for flag, each in args.items() if (name := _about_length(flag))
    }
    if (steps := _steps_from_samples(named)) is not None:
        named["train_iters"] = str(steps)
    lengths = [name for name in named if _LENGTH.fullmatch(name)]
    lengths = lengths or [name for name in _VAGUE_LENGTHS if name in named]
    # NeMo-RL stops at whichever comes first, and its results do not say which did.
    if any(name.endswith(".max_num_epochs") for name in named):
        return None
    if not to_the_end and "exit_interval" in named:
        lengths.append("exit_interval")
    stated = [named[name] for name in lengths]
    if not stated or not all(re.fullmatch("[0-9]{1,15}", word) for word in stated):
        return None
    return min(map(int, stated))


@lru_cache(maxsize=4096)
def _about_length(flag: str) -> str | None:
    """Return the plain name of a flag that may bear on the length. Most do not."""
    name = _plain_flag(flag)
    return (
        name
        if re.search("step|iter|rollout|update|epochs|exit_|samples|batch_size", name)
        else None
    )


def _steps_from_samples(named: Mapping[str, str]) -> int | None:
    """Megatron's --train-samples in steps, unless the batch size varies or time ends the run."""
    sizes = [named.get("train_samples", ""), named.get("global_batch_size", "")]
    if "train_iters" in named or not all(re.fullmatch("[1-9][0-9]{0,14}", n) for n in sizes):
        return None
    varies = any(re.search("rampup|batch_size_(schedule|if)|exit_duration", n) for n in named)
    return None if varies else int(sizes[0]) // int(sizes[1])


def script_last_step(script: str) -> int | None:
    """The length of a job whose script states just one, such as `--max-steps 10`."""
    code = re.sub(r"(?m)(^|\s)#.*", "", script)
    pairs = re.findall(r"(?<!\S)(--[\w.-]+(?= )|[-+\w.]+(?==))[ =](?=(\S+))", code)
    stated = [value for flag, value in pairs if _LENGTH.fullmatch(_plain_flag(flag))]
    if len(stated) != 1 or re.search("max_num_epochs|--exit.(interval|duration)", code):
        return None
    return int(stated[0]) if re.fullmatch("[0-9]{1,15}", stated[0]) else None


def _plain_flag(flag: str) -> str:
    return flag.lstrip("-+").replace("-", "_")
