"""slime compares the model's flags with the config.json of its checkpoint."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding, Note, Unchecked
from specgen.core.registry import define
from specgen.frameworks.checks import Violation, Violations, attempt, violation
from specgen.frameworks.framework import Context
from specgen.frameworks.model_shape import Shape
from specgen.frameworks.slime.launch import SlimeRun

SHAPE = define(
    "slime-model-shape",
    "error",
    """A flag of the model disagrees with the config.json of `--hf-checkpoint`.

slime compares the depth, the widths, the heads, tied embeddings, the norm's epsilon and the rotary
base before it starts:

    --hf-checkpoint Qwen2.5-1.5B-Instruct --rotary-base 10000

Use the checkpoint's value, here 1000000. Where only specgen's table knows the model, this is a
warning, as the checkpoint may be an edited copy. It is also a warning for slime's converter, which
does not compare them.""",
    subject="slime",
)
_FLAGS = {
    "hidden_size": "--hidden-size",
    "num_attention_heads": "--num-attention-heads",
    "num_hidden_layers": "--num-layers",
    "intermediate_size": "--ffn-hidden-size",
    "moe_intermediate_size": "--moe-ffn-hidden-size",
    "shared_expert_intermediate_size": "--moe-shared-expert-intermediate-size",
    "rms_norm_eps": "--norm-epsilon",
    "rope_theta": "--rotary-base",
}
_UNTIE = "--untie-embeddings-and-output-weights"


def check(run: SlimeRun, context: Context) -> Iterator[Finding]:
    if run.model:
        shape = context.models.find(run.model, True, run.script)
        if shape.missing:
            yield Unchecked(SHAPE.id, run.span.path, shape.missing)
        for name in filter(shape.fields.__contains__, _FLAGS):
            yield from attempt(SHAPE, run.span, _number(run, shape, name))
        yield from attempt(SHAPE, run.span, _tied(run, shape))


def _number(run: SlimeRun, shape: Shape, name: str) -> Violations:
    flag, stated = _FLAGS[name], shape.fields[name]
    if name == "intermediate_size" and shape.has_experts:
        return  # It counts only if some layer is dense.
    if stated.unknown or (given := run.config.text(flag)) is None:
        return
    try:
        differs = float(given) != float(stated.words[0])
    except ValueError:
        return  # Megatron's own rule reports a value that is no number.
    if differs:
        wanted = stated.words[0].removesuffix(".0")
        message = f"{flag} is {given}, but the checkpoint's {name} is {wanted}"
        notes = run.config.note(flag), Note(f"{name} is {wanted}", stated.span)
        yield _mismatch(shape, message, *notes)


def _tied(run: SlimeRun, shape: Shape) -> Violations:
    stated = shape.fields.get("tie_word_embeddings")
    if (
        stated
        and not shape.nested
        and (tied := stated.words == ("true",)) == run.config.given(_UNTIE)
    ):
        note = Note(f"tie_word_embeddings is {stated.words[0]}", stated.span)
        if tied:
            message = f"{_UNTIE} is given, but the checkpoint ties them"
        else:
            message = f"the checkpoint has an output layer of its own, so it needs {_UNTIE}"
        yield _mismatch(shape, message, *([run.config.note(_UNTIE)] if tied else []), note)


def _mismatch(shape: Shape, message: str, *notes: Note) -> Violation:
    """Point at the flag or the command, since the config.json is not what should change."""
    found = violation(message, *notes, severity="warning" if shape.table else None)
    return found._replace(span=notes[0].span if notes[1:] else None)
