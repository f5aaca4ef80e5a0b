"""Checks the outputs that the `ci.github` settings refer to.

GitHub gives an empty text for an output that does not exist, so a clean-up step would delete no
runner and still pass.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from specgen.ci.matrix import output_names
from specgen.ci.settings import CiSettings
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import did_you_mean, suggestion
from specgen.files.nodes import ListNode, MapNode, Node, Scalar
from specgen.plan.runners import read_runners
from specgen.project.settings import Settings

_EXPRESSION = re.compile(r"\$\{\{((?:[^'}]|'[^']*'|\}(?!\}))*)\}\}")
_TOKEN = re.compile(r"\[\s*'([\w-]+)'\s*\]|'[^']*'")
_REFERENCE = re.compile(r"(?<![\w.-])(needs|steps)\.([\w-]+)(?:\.outputs\.([\w-]+))?")
_CARRY = (
    "name the value under `ci.github.outputs`, "
    "and refer to it as ${{ needs.create-runners.outputs.NAME }}"
)

Needs = Mapping[str, Collection[str]]
"""The jobs that a job waits for, each with the names of its outputs."""


class Reference(NamedTuple):
    """A reference in an expression. It is in lower case, since GitHub ignores case."""

    context: str
    name: str
    output: str
    span: Span


def check_references(settings: CiSettings, project: Settings) -> None:
    own = settings.github
    planned = {"plan": output_names(settings)}
    created = {**planned, "create-runners": [name.lower() for name in own.outputs.values]}
    _check(references(own.env), {}, ())
    for early in filter(None, [own.condition, own.plan_runs_on]):
        _check(references(early, condition=early is own.condition), {}, ())
    _check(references(own.checkout), created, ())
    creating = _check_steps(own.create_runners, planned)
    _check(references(own.outputs), planned, creating)
    testing = _check_steps([*own.before_tests, *own.after_tests], created)
    for key, node in own.job.values.items():
        # An environment's URL is read when the job has ended.
        _check(references(node), created, testing if key == "environment" else ())
    if own.runs_on:
        _check(references(own.runs_on), created, ())
    _check_steps(own.delete_runners, {**created, "test": ()})
    for runner in read_runners(project):
        if any("${{" in label for label in runner.labels):
            message = f"GitHub would not expand the expression in the labels of {runner.name}"
            hint = "put it in `ci.github.runs_on`"
            raise SpecgenError(message, runner.span, hint=hint, rule="invalid-shape")


def references(node: Node, *, condition: bool = False) -> Iterator[Reference]:
    """Find the references. A `condition`, the value of `if`, needs no braces around them."""
    if isinstance(node, MapNode):
        for key, value in node.values.items():
            yield from references(value, condition=key == "if")
    elif isinstance(node, ListNode):
        for item in node.items:
            yield from references(item)
    elif isinstance(node, Scalar):
        for expression in _EXPRESSION.findall(node.text) or ([node.text] if condition else []):
            # a['b'] is a.b, and any other quoted text is no reference.
            plain = _TOKEN.sub(lambda token: f".{token[1]}" if token[1] else "''", expression)
            for context, name, output in _REFERENCE.findall(plain.lower()):
                yield Reference(context, name, output, node.span)


def step_id(step: Node) -> str:
    return (step.text("id") or "").lower() if isinstance(step, MapNode) else ""


def _check_steps(steps: Sequence[Node], needs: Needs) -> list[str]:
    """Check the references of the steps, and return their ids."""
    earlier: list[str] = []
    for step in steps:
        _check(references(step), needs, earlier)
        earlier += filter(None, [step_id(step)])
    return earlier


def _check(found: Iterable[Reference], needs: Needs, steps: Collection[str]) -> None:
    hint: str | None
    for context, name, output, span in found:
        if context == "steps" and name not in steps:
            message = f"no earlier step of the same job has the id {name!r}"
            hint = did_you_mean(name, steps) or f"to use an output of `create_runners`, {_CARRY}"
        elif context == "needs" and name not in needs:
            message = f"this part of the workflow does not wait for a job {name!r}"
            hint = suggestion(name, needs)
        elif context == "needs" and output and output not in needs[name]:
            message = f"the job {name} has no output {output!r}, so the value would be empty"
            hint = suggestion(output, needs[name]) or (_CARRY if name == "create-runners" else None)
        else:
            continue
        raise SpecgenError(message, span, hint=hint, rule="invalid-shape")
