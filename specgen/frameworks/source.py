"""What a framework's own argument checks, followed in its checkout, say about a launch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from specgen.core.diagnostics import Finding, Note, Span, Unchecked, errors_in
from specgen.core.registry import define
from specgen.python.outcome import Outcome, Refusal

_NEAREST = 5

SOURCE_ASSERTION = define(
    "source-assertion",
    "error",
    """The trainer's own source refuses the launch.

    specgen reads the source that the launch will run on, without running it, and follows its
    checks. In Megatron it follows the entry script from the parser through the model, the
    optimizer and the data sets' config, up to the first forward pass. This rule reports a refusal
    that no other rule explains. It gives the source's message, and the file and line.

    An assertion that depends on something unknown, and code that specgen cannot follow, are
    listed as not checked.

        fails:   --num-dataset-builder-threads 0
        passes:  --num-dataset-builder-threads 1
    """,
    subject="Megatron flags",
)


def refusal_findings(
    outcome: Outcome,
    framework: str,
    launch: Span,
    stated: Callable[[str], Iterable[Note]],
    unknown: Collection[str],
    earlier: Sequence[Finding],
) -> Iterator[Finding]:
    """Turn the reader's outcome into findings.

    `stated` gives the places where the launch sets an attribute with this name, and `unknown` names
    those that it sets to an unknown value. A refusal is left out where one of the `earlier` errors
    may already explain it.
    """
    errors = errors_in(earlier)
    explained = {span for each in errors for span in each.places}
    for refusal in outcome.refusals[:1]:
        source = Span(refusal.path, refusal.line)
        if not refusal.stated:  # The reader may be wrong about a value that nothing asserts.
            yield Unchecked(SOURCE_ASSERTION.id, launch.path, f"{source}: {refusal.message}")
            continue
        notes = [note for name in refusal.read for note in stated(name)]
        if errors and (not notes or any(note.span in explained for note in notes)):
            continue
        notes = list(dict.fromkeys([*notes, *(n for name in refusal.around for n in stated(name))]))
        yield SOURCE_ASSERTION.at(
            next((note.span for note in notes if note.span), launch),
            f"{framework} refuses this: {refusal.message[:400]}",
            *notes[:6],
            Note(f"{framework} checks it here", source),
        )
    if outcome.gap and not outcome.refusals:
        reason = f"{framework}'s own checks could not be followed: {outcome.gap}"
        yield Unchecked(SOURCE_ASSERTION.id, launch.path, reason)
    elif any(name in unknown for each in outcome.undecided for name in each.read):
        reason = f"some of {framework}'s own checks depend on a value that is not known"
        yield Unchecked(SOURCE_ASSERTION.id, launch.path, reason)


def own_first(
    refusal: Refusal, stated: Callable[[str], Iterable[Note]], own: Collection[str | None]
) -> Refusal:
    """Order the names behind a refusal so that those set in the `own` files come first.

    A value in a recipe is more likely at fault than one in a file that many recipes share.
    """

    def is_shared(name: str) -> bool:
        return not any(note.span and note.span.path in own for note in stated(name))

    names = [*refusal.read[:_NEAREST], *refusal.around[:_NEAREST]]
    return refusal._replace(read=[*sorted(names, key=is_shared), *refusal.read], around=[])
