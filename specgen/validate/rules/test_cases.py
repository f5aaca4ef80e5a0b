"""Rules about a test case: its model config, its golden, and the job that runs them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.registry import define
from specgen.core.values import World
from specgen.core.wording import did_you_mean, plural
from specgen.frameworks.megatron.arguments import CP, EP, ETP, PP, TP
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.suite.harness.base import Started
from specgen.suite.harness.megatron_lm.comparer import Comparer
from specgen.suite.harness.rules import MISSING_KEY
from specgen.validate.rules.files import UNKNOWN_KEY

_SUBJECT = "Test cases"
MISSING_CONFIG = define(
    "missing-config",
    "error",
    """A job's model config does not exist.

    The job fails as it starts. Usually a test case was renamed or deleted, and its recipe was not.

        - test_case: [gpt_tp2_old_name]

    Correct the name or restore the file. A job that needs no config says `model_config: null`.
    """,
    subject=_SUBJECT,
)
MISSING_GOLDEN = define(
    "missing-golden",
    "error",
    """A job compares its results, and has no golden for its environment and platform.

    It fails after the whole training run.

        platforms: [dgx_h100, dgx_gb200]    # only the first has a golden

    Run the job and record its golden with `specgen golden update`. A config that is not meant to
    be compared sets `SKIP_PYTEST: 1` under `ENV_VARS`.
    """,
    subject=_SUBJECT,
)
SHARED_GOLDEN = define(
    "shared-golden",
    "warning",
    """Jobs with different arguments read one golden.

    Unless their results are meant to agree, at most one of them can pass.

        tp: [1, 2]
        args: {--tensor-model-parallel-size: "{tp}"}

    Give each its own: `golden: "golden_values/{model}/{test_case}/tp{tp}_{platforms}.json"`.
    """,
    subject=_SUBJECT,
)
ORPHAN_TEST_CASE = define(
    "orphan-test-case",
    "warning",
    """No job uses a model config.

    The test never runs. Release cases run from private recipes, and are not orphans.

        # - test_case: [gpt_tp2]

    Add the case to a recipe, under a disabled scope if it is not to run, or delete its folder.
    """,
    subject=_SUBJECT,
)
ORPHAN_GOLDEN = define(
    "orphan-golden",
    "warning",
    """No job reads a golden.

    It looks like coverage that is not there, and is never refreshed. The goldens of release cases
    are not orphans.

        gpt_tp2/golden_values_dev_dgxh100_eos.json    # jobs read golden_values_dev_dgx_h100.json

    `specgen golden prune` lists and deletes them.
    """,
    subject=_SUBJECT,
)
NAME_MISMATCH = define(
    "name-mismatch",
    "warning",
    """A test case's name states a setting that its config does not have.

    People trust the name to say what is covered. It is checked for tp, pp, cp, ep and etp with a
    number, for "resume", and for the name of a Megatron switch, such as `sequence_parallel`. A name
    that gives one size twice may match either.

        gpt_tp8_pp1/model_config.yaml:   --tensor-model-parallel-size: 1

    Correct the config, or rename the case.
    """,
    subject=_SUBJECT,
)
GPUS_MISMATCH = define(
    "gpus-mismatch",
    "warning",
    """A job starts another number of ranks than its recipe asks GPUs for.

    Megatron-LM's launcher starts 8 per node unless GPUS_PER_NODE says otherwise, whatever `gpus`
    is. That works only while the scheduler hands out whole nodes. Elsewhere, the count is what the
    job's script, or a script that it calls, gives to torchrun or to the trainer.

        spec: {gpus: 1}    # and the script does not export GPUS_PER_NODE

    Correct `gpus`, or add `export GPUS_PER_NODE={gpus}` to the script. Where another script's
    `--nproc-per-node` is meant to differ, say so with `ranks_per_node`.
    """,
    subject=_SUBJECT,
)

_CONTROLS = (
    "N_REPEAT",
    "SKIP_PYTEST",
    "ENABLE_LIGHTWEIGHT_MODE",
    "NON_DETERMINSTIC_RESULTS",
    "NVTE_ALLOW_NONDETERMINISTIC_ALGO",
    "THROUGHPUT_START_STEP",
    "GPUS_PER_NODE",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUBLAS_WORKSPACE_CONFIG",
)
_NAMED_SIZES = {"tp": TP, "pp": PP, "cp": CP, "ep": EP, "etp": ETP}
_SIZE_IN_NAME = re.compile(r"(?<![a-z])(etp|tp|pp|cp|ep)([0-9]{1,5})(?![0-9]|experts)")


def check_config(config: ModelConfig, comparer: Comparer | None) -> Iterator[Diagnostic]:
    root = config.root
    variables = root.mapping("ENV_VARS").keys
    for name, key in variables.items():
        similar = [
            c for c in _CONTROLS if c[:4] == name[:4].upper() and abs(len(c) - len(name)) < 3
        ]
        hint = did_you_mean(name, similar, 0.88) if similar and name not in _CONTROLS else None
        if hint and not (comparer and comparer.driver_names(name)):
            yield UNKNOWN_KEY.at(key.span, f"nothing reads `{name}`", hint=hint, severity="warning")
    for place, lack in _missing_keys(config, comparer):
        node = root.values.get(place, root)
        yield MISSING_KEY.at(node.span, lack)


def _missing_keys(config: ModelConfig, comparer: Comparer | None) -> Iterator[tuple[str, str]]:
    """The key to point at, and what is lacking."""
    root = config.root
    if config.perf:
        return
    if config.mode in ("inference", "rl") and config.reads_metrics and "METRICS" not in root.values:
        source = comparer.source(config.mode) if comparer else None
        if source is None or "METRICS" in source:
            yield "MODE", f"MODE {config.mode} needs `METRICS`"
    if config.mode in ("inference", "rl") and config.test_type is None:
        yield "MODE", f"MODE {config.mode} needs a `TEST_TYPE`; only frozen-start is compared"
    if config.test_type == "checkpoint-consistency":
        for block in config.blocks:
            if not root.mapping("MODEL_ENV_VARS").mapping(block).get("GPUS_PER_NODE"):
                key = f"MODEL_ENV_VARS.{block}.GPUS_PER_NODE"
                yield "TEST_TYPE", f"checkpoint-consistency needs `{key}`"


def check_name(
    name: str, config: ModelConfig, launches: Sequence[MegatronLaunch]
) -> Iterator[Diagnostic]:
    place = config.root.values.get("TEST_TYPE")
    says_resume = re.search(r"(?<![a-z])(?<!no_)(?<!no-)resume", name)
    if says_resume and place and config.test_type == "regular":
        message = f"{name} says resume, but TEST_TYPE regular never resumes"
        yield NAME_MISMATCH.at(place.span, message)
    if not launches:
        return
    promised: dict[str, set[int]] = {}
    for short, number in _SIZE_IN_NAME.findall(name.lower()):
        promised.setdefault(short, set()).add(int(number))
    if any("--encoder-tensor-model-parallel-size" in launch.args for launch in launches):
        promised.pop("etp", None)  # There it stands for the encoder's TP.
    wrong = []
    for short, numbers in promised.items():
        found = [_size(launch, _NAMED_SIZES[short]) for launch in launches]
        if found and all(size is not None and size not in numbers for size, _ in found):
            size, span = found[0]
            said = " or ".join(f"{short}{number}" for number in sorted(numbers))
            wrong.append(
                Note(f"{short.upper()} is {size}{'' if span else ' by default'}, not {said}", span)
            )
    if wrong:
        span = next((note.span for note in wrong if note.span), launches[0].span)
        yield NAME_MISMATCH.at(span, f"in {name}, " + "; ".join(note.message for note in wrong))


def _size(launch: MegatronLaunch, flag: str) -> tuple[int | None, Span | None]:
    setting = launch.args.get(flag)
    if setting is None:
        from_checkpoint = "--use-mp-args-from-checkpoint-args" in launch.args
        return (None if from_checkpoint else _size(launch, TP)[0] if flag == ETP else 1), None
    text = " ".join(setting.words)
    return (int(text) if re.fullmatch("[0-9]{1,9}", text) else None), setting.span


def check_gpus(job: Job, started: Started, worlds: Sequence[World]) -> Iterator[Diagnostic]:
    asked, origin = job.spec.get("gpus"), job.origin("gpus")
    if not asked or job.spec.get("ranks_per_node"):
        return
    sized = [world for world in (*worlds, *started.other_worlds) if world.size]
    largest = max(sized, key=lambda world: world.size or 0, default=None)
    per_node = (largest.per_node or largest.size) if largest else started.ranks
    if largest and largest.size and not largest.per_node and job.nodes > 1:
        per_node = -(-largest.size // job.nodes)
    # A config may use fewer GPUs than the recipe that it shares with larger ones.
    if per_node and (per_node > asked or (started.ranks or asked) != asked):
        count = per_node if per_node > asked else started.ranks or per_node
        wanted = f"{plural(asked, 'GPU')} per node"
    elif largest and largest.size and largest.size > asked * job.nodes:
        count, wanted = largest.size, f"{plural(asked * job.nodes, 'GPU')} in all"
    else:
        return
    notes = []
    if largest:
        span = None if largest.span == origin else largest.span
        notes.append(Note(f"{largest.size} ranks = {largest.origin}", span))
    message = f"the recipe asks for {wanted}, but the job starts {plural(count, 'rank')}"
    yield GPUS_MISMATCH.at(origin, message, *notes)
