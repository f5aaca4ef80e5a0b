"""Reads scripts that the tests write."""

from specgen.core.diagnostics import Diagnostic, Span, Unchecked
from specgen.frameworks.framework import Caller, Context
from specgen.layout.layouts import read_layouts
from specgen.project.project import open_project
from specgen.shell.bash.branches import read_script
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.words import HOLE, chars
from specgen.validate.scripts import check_script

ACTOR = "actor_rollout_ref.actor."
GRID = ACTOR + "megatron."
ROLLOUT = "actor_rollout_ref.rollout."
MODEL_FLAGS = (
    "--num-layers 24 --hidden-size 1024 --num-attention-heads 16 --seq-length 512 "
    "--max-position-embeddings 512 --micro-batch-size 1 --train-iters 5 --lr 1e-4 --mock-data "
    "--tokenizer-type NullTokenizer --vocab-size 1000 --eval-interval 5"
)


def verl(overrides="", module="verl.trainer.main_ppo"):
    """A sound GRPO launch on 8 GPUs, with `overrides` on a line each from line 3."""
    sound = f"algorithm.adv_estimator=grpo {ROLLOUT}name=vllm {ACTOR}use_dynamic_bsz=True"
    return " \\\n".join([f"python3 -m {module}", sound, *overrides.split()]) + "\n"


def _save(root, script):
    (root / "run.sh").write_text(script)


def findings(root, script, release=18, **options):
    _save(root, script)
    context = Context(open_project(root), Caller(**options), release and f"0.{release}")
    launches, found = check_script("run.sh", context)
    return found if launches or found else None


def diagnostics(root, script, **options):
    return [each for each in findings(root, script, **options) if isinstance(each, Diagnostic)]


def rules(root, script, **options):
    return sorted({each.rule for each in diagnostics(root, script, **options)})


def unchecked(root, script, **options):
    found = findings(root, script, **options)
    return {each.rule: each.reason for each in found if isinstance(each, Unchecked)}


def layouts(root, script, **options):
    _save(root, script)
    return read_layouts("run.sh", {}, Context(open_project(root), Caller(**options), "0.18")).shown


def stub_calls(root, script, env=None, arguments=()):
    """By branch, the arguments of each call of `stub`, with `?` for what is unknown."""
    (root / "run.sh").write_text(script)

    def visit(shell, call):
        if chars(call.words[0]) == "stub":
            shell.run.found.append(tuple(chars(w).replace(HOLE, "?") for w in call.words[1:]))

    files = ShellFiles(root, "run.sh", open_project(root).relative)
    reading = read_script(files, visit, lambda s: s.give(env or {}, arguments, Span("run.sh")))
    return {", ".join(b.labels): list(map(list, b.found)) for b in reading.branches if b.found}
