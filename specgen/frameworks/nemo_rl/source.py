"""What NeMo-RL's own source says about a launch, as it sets up its algorithm and its workers."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specgen.core.diagnostics import Finding, Note
from specgen.files import reads
from specgen.frameworks.answers import Answers, reader_version
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.checks import if_known
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.nemo_rl.keys import missing_key
from specgen.frameworks.nemo_rl.launch import GENERATION, NemoRun
from specgen.frameworks.nemo_rl.roles import generation_gpus
from specgen.frameworks.source import own_first, refusal_findings
from specgen.python.files import Files
from specgen.python.outcome import Outcome

if TYPE_CHECKING:
    from specgen.frameworks.nemo_rl.follow import SetUp

ALGORITHMS = ("grpo", "ppo", "distillation", "dpo", "sft", "rm")
_SET_BY_GYM = ("vllm_cfg.async_engine", "vllm_cfg.expose_http_server", "stop_strings")


class NemoSource:
    def __init__(self, files: Files) -> None:
        self.files, self.shown = files, posixpath.join(files.search[0], "nemo_rl/")
        name = f"nemo-rl {reader_version(Path(__file__).parent)} {files.root} {files.search}"
        self._answers = Answers(name, files)
        self._validated: dict[str, Any] = {}

    @cached_property
    def _set_up(self) -> SetUp:
        from specgen.frameworks.nemo_rl.follow import SetUp

        return SetUp(self.files)

    def ask(self, stage: str, *question: Any) -> Outcome:
        """Return the outcome of one method of `SetUp`."""

        def work() -> Any:
            outcome = getattr(self._set_up, stage)(*question)
            return outcome.refusals[:1], outcome.gap

        return Outcome.from_json(*self._answer((stage, question), work))

    def validated(self, script: str) -> Any:
        """Return what `SetUp.validated` says about the text of an entry script."""
        if script not in self._validated:
            self._validated[script] = self._answer(script, lambda: self._set_up.validated(script))
        return self._validated[script]

    def _answer(self, question: object, work: Callable[[], Any]) -> Any:
        answer = self._answers.get(question, work)
        for path in self.files.digests if reads.is_recording() else ():
            reads.note(self.files.root / path)
        return answer


@per_context
def nemo_source(context: Context) -> NemoSource | None:
    if not (located := context.source("nemo_rl", "models/policy/lm_policy.py")):
        return None
    return NemoSource(Files(context.project.root, search=[context.project.relative(located.root)]))


def own_checks(run: NemoRun, coverage: Coverage, earlier: Sequence[Finding]) -> list[Finding]:
    """Return what NeMo-RL refuses, and that none of the `earlier` errors explains."""
    found: list[Finding] = []
    if run.config.unread or not (source := nemo_source(run.context)):
        return found
    for section, question in _questions(run):
        outcome = source.ask(*question)
        gap = outcome.gap
        for refusal in outcome.refusals:
            stated = partial(_stated, run, section, {*refusal.read, *refusal.around})
            refusal = own_first(refusal, stated, (run.path, run.span.path))
            if refusal.stated and any(map(stated, refusal.read)):
                refused, seen = outcome._replace(refusals=[refusal]), [*earlier, *found]
                found += refusal_findings(refused, "NeMo-RL", run.span, stated, (), seen)
            elif missing := missing_key(run, refusal):
                found.append(missing)
                gap = f"it stops at {refusal.place}"
            else:  # The entry script may add what is missing.
                gap = f"it may stop at {refusal.place}: {refusal.message[:200]}"
        if gap:
            coverage.skip(Aspect.START_UP, f"NeMo-RL's set-up was followed only in part: {gap}")
    coverage.claim(Aspect.START_UP)
    coverage.sources.add(source.shown)
    return found


def _questions(run: NemoRun) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield each part of the set-up, with the section of the config that it gets."""
    config = run.config
    texts = {key: config.with_quotes(key) for key in config.values}
    for role in run.trainers():  # NeMo-RL adds or replaces some keys before its workers start.
        if config.has(f"{role}.megatron_cfg"):
            texts[f"{role}.megatron_cfg.train_iters"] = None
    if run.generates:
        by_gym = _SET_BY_GYM if config.has("env.nemo_gym") else ()
        texts |= {GENERATION + name: None for name in ("model_name", "_pad_token_id", *by_gym)}

    def inside(section: str) -> dict[str, str | None]:
        return {key[len(section) :]: v for key, v in texts.items() if key.startswith(section)}

    algorithm = next(filter(config.has, ALGORITHMS), None)
    if algorithm and not config.has("async_rl") and not config.has("teachers"):
        yield "", ("algorithm", algorithm, {k: v for k, v in texts.items() if k[:7] != "logger."})
    for role in run.trainers():
        if role != "value":
            yield f"{role}.", ("policy", inside(f"{role}."), run.world.size)
    if run.generates and config.get(GENERATION + "backend").text == "vllm":
        yield (
            GENERATION,
            ("generation", inside(GENERATION), if_known(partial(generation_gpus, run))),
        )


def _stated(run: NemoRun, section: str, names: set[str], name: str) -> list[Note]:
    """Return where the keys that end in `name` are set. Of several, those whose parent is read."""
    config = run.config
    keys = [key for key in config.starting(section) if key.endswith(f".{name}")]
    keys = [key for key in keys if config.get(key).text != "{}" and not config.get(key).unknown]
    if len(keys) > 1:
        keys = [key for key in keys if key == section + name or key.split(".")[-2] in names]
    return [config.note(key) for key in keys[:2]]
