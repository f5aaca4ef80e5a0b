"""Rules about any YAML file: whether it can be read, and has the right shape."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Diagnostic, Note
from specgen.core.registry import define
from specgen.files.nodes import Document

define(
    "unreadable-file",
    "error",
    """A file cannot be read as text or as YAML.

    Nothing in it is checked, and whatever needs it fails. The message names the cause: a syntax
    error, a tab, merge-conflict markers, a Git LFS pointer, an unknown encoding.

        name: {test_case}_{environment}

    YAML reads a leading brace as a mapping. Write `name: "{test_case}_{environment}"`.
    """,
    subject="Files",
)
define(
    "over-limit",
    "error",
    """A file is past one of specgen's limits.

    The limits on size, nesting, aliases, matrix size and placeholder width are far above real
    use, so this is most likely a mistake.

        script: echo {name:99999999}

    Make the file smaller, or split it.
    """,
    subject="Files",
)
define(
    "invalid-shape",
    "error",
    """A value has the wrong type, or a required key is absent.

    The schemas that specgen ships say what each file holds, and editors can use them too.

        spec: {gpus: eight}

    Write what the message asks for: `gpus: 8`.
    """,
    subject="Files",
)
define(
    "unsafe-edit",
    "error",
    """A command cannot edit a file safely, and changes nothing.

    After `new`, `disable`, `enable` or `validate --fix`, only the intended jobs may differ. They
    also leave a value alone that other jobs share through a YAML anchor.

        - {test_case: [a], scope: &usual [mr]}
        - {test_case: [b], scope: *usual}

    To disable only `a`, give it a scope of its own first.
    """,
    subject="Files",
)
UNKNOWN_KEY = define(
    "unknown-key",
    "error",
    """A key is unknown, so nothing reads it.

    A misspelled key silently leaves the default in force. It is an error where it is close to a
    real key and changes what runs, and a warning otherwise. A recipe may define any placeholder,
    so there only near misses that no template uses are reported.

        - {test_case: [gpt], platform: [dgx_h100]}

    Write `platforms`. Keys that only hold YAML anchors can start with `x-`.
    """,
    subject="Files",
)
DUPLICATE_KEY = define(
    "duplicate-key",
    "error",
    """A key is written twice in one mapping.

    The last value wins. In a recipe that is usually a forgotten dash, and the first row's jobs
    disappear. It is a warning where both values are the same, and for a model's arguments and
    variables, where the test still runs.

        - environment: [dev]
          scope: [mr]
          environment: [lts]
          scope: [nightly]

    Start the second row with a dash, or delete one of the two keys.
    """,
    subject="Files",
)


def duplicate_keys(document: Document, *, is_config: bool = False) -> Iterator[Diagnostic]:
    for first_key, first, second_key, second in document.repeats:
        same = first.data == second.data
        nested = is_config and second_key.span.column > document.root.span.column
        effect = "with the same value" if same else "and only the last value counts"
        yield DUPLICATE_KEY.at(
            second_key.span,
            f"`{second_key.text}` is written twice, {effect}",
            Note(
                "first written here" + ("" if same else f", as {str(first.data)[:60]}"),
                first_key.span,
            ),
            hint=None if same or is_config else "is a dash missing before a new row?",
            severity="warning" if same or nested else None,
        )._replace(fixable=same or nested)
