"""An HTML page that needs no other file and no script."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specgen.core.wording import printable
from specgen.output.blocks import Block

_TEMPLATES = Path(__file__).parent / "templates"


def as_html(
    title: str,
    headline: str,
    blocks: Sequence[Block],
    template: Path = _TEMPLATES / "page.html.j2",
    **values: Any,
) -> str:
    """Print blocks as a page. Another `template` extends page.html.j2, and gets the `values`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, _TEMPLATES]),
        autoescape=True,
        trim_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    page = environment.get_template(template.name)
    return page.render({"anchors": {}, **values}, title=title, headline=headline, blocks=blocks)
