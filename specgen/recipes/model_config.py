"""A test case's model_config.yaml: arguments, environment, and what is compared."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property

from specgen.core.diagnostics import InvalidInput
from specgen.files.nodes import Document, MapNode, Node, Scalar, elements, is_null
from specgen.frameworks.launch import Setting

DEFAULT_METRICS = ("lm loss", "num-zeros")
VARIABLE = re.compile(r"\$(?:[A-Za-z_]\w*|\{[A-Za-z_]\w*(?::?-[\w./:,=+@%-]*)?\})", re.ASCII)


class ModelConfig:
    def __init__(self, document: Document, root: MapNode) -> None:
        self.document, self.root = document, root
        self._arguments: dict[tuple[str, bool], dict[str, Setting]] = {}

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

    @property
    def approximate(self) -> bool:
        switches = ("NVTE_ALLOW_NONDETERMINISTIC_ALGO", "NON_DETERMINSTIC_RESULTS")
        return any(self.variable(name) == "1" for name in switches)

    @cached_property
    def not_compared(self) -> str | None:
        """Why a run of this config is compared with no golden. None if it is compared."""
        if self.test_type != "release" and self.variable("SKIP_PYTEST") == "1":
            return "its config sets SKIP_PYTEST"
        if self.test_type != "release" and self.variable("ENABLE_LIGHTWEIGHT_MODE") == "true":
            return "its config sets ENABLE_LIGHTWEIGHT_MODE"
        if self.test_type == "checkpoint-consistency":
            return "it compares checkpoints with each other"
        if self.mode in ("inference", "rl") and self.test_type != "frozen-start":
            return f"MODE {self.mode} is compared only with TEST_TYPE frozen-start"
        if not self.perf and not self.metrics:
            return "its config lists no METRICS"
        return None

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

    def arguments(self, block: str = "MODEL_ARGS", *, driver: bool = False) -> dict[str, Setting]:
        if (block, driver) not in self._arguments:
            nodes = self.root.mapping(block).values
            self._arguments[block, driver] = {
                f: argument(n, driver=driver) for f, n in nodes.items()
            }
        return dict(self._arguments[block, driver])

    def last_step(self, args: Mapping[str, Setting], *, driver: bool) -> int | None:
        """The last training step that this config runs with `args`, if they state it."""
        # Megatron-LM's launcher overwrites --exit-interval in every pretraining test but a release.
        overwritten = driver and self.mode == "pretraining" and self.test_type != "release"
        return last_step(args, to_the_end=overwritten)


def parse_model_config(document: Document) -> ModelConfig:
    root = document.root
    if isinstance(root, MapNode):
        config = ModelConfig(document, root)
        sections = (root.get(key) for key in ("ENV_VARS", *config.blocks))
        if all(section is None or isinstance(section, MapNode) for section in sections):
            return config
    from specgen.files.schema import check_shape

    raise InvalidInput(check_shape(document, "model-config"))


def argument(node: Node, *, driver: bool = False) -> Setting:
    """The words that a value puts after its flag.

    Values keep their source text, so `false` and `1e-2` are passed as written. With `driver`,
    quotes, backslashes and commas fare as they do in Megatron-LM's test launcher.
    """
    if isinstance(node, Scalar):
        return _setting(_words(node.text, driver), node)
    items = [item for item in elements(node) if isinstance(item, Scalar) and not is_null(item)]
    if driver:
        return _setting(_words("[" + ", ".join(item.text for item in items) + "]", True), node)
    words = (word for item in items for word in (item.text.split() if item.plain else [item.text]))
    return _setting(tuple(words), node)


def _words(text: str, driver: bool) -> tuple[str, ...]:
    if driver and ("\\" in text or "'" in text or '"' in text):
        text = " ".join(unquoted(text))
    if text in ("true", ""):
        return ()
    if text[0] == "[" and text.find("]") == len(text) - 1 > 1:
        return tuple(text[1:-1].split())
    return (text,)


def unquoted(text: str) -> list[str]:
    import shlex

    try:
        return shlex.split(text)
    except ValueError:
        return [text]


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
    flags = ["--train-iters", "trainer.max_steps", *([] if to_the_end else ["--exit-interval"])]
    stated = [" ".join(args[flag].words) for flag in flags if flag in args]
    if not stated or not all(re.fullmatch("[0-9]{1,15}", word) for word in stated):
        return None
    return min(map(int, stated))
