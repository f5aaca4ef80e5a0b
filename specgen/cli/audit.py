"""`specgen audit`.

Each disabled job is listed with the commit that disabled it. That needs the git history, and goes
back no further than the test case's present name.

A golden of an enabled job is older than its image if it has not changed since the last commit that
changed the job's `image_file`. That key of specgen.yaml names a Dockerfile, or a file that holds
the image's tag. Such a golden may still be right, but nothing in git shows that. The text names ten
for each platform, and JSON has them all under `older_than_image`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import click

from specgen.audit.audit import Audit, audit
from specgen.audit.report import audit_document, audit_markdown, audit_text
from specgen.cli.options import Choice, format_option, open_suite, print_json
from specgen.output.terminal import painter

FORMATS: dict[str, Callable[[Audit], None]] = {
    "text": lambda found: print(audit_text(found, painter(sys.stdout))),
    "json": lambda found: print_json(audit_document(found)),
    "markdown": lambda found: print(audit_markdown(found)),
}


@click.command("audit")
@format_option(*FORMATS)
def command(output_format: str) -> int:
    """List disabled jobs, test cases that run nowhere, identical configs and old goldens.

    \b
    Examples:
      specgen audit
      specgen audit --format markdown
    """
    FORMATS[output_format](audit(open_suite(Choice({}, {}))))
    return 0
