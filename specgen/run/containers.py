"""The rule for projects whose jobs assume a throw-away container."""

from __future__ import annotations

from specgen.core.diagnostics import SpecgenError
from specgen.project.settings import Settings


def runs_on_host(settings: Settings, *, contained: bool, allow_host: bool, remedy: str) -> bool:
    """Whether container-only jobs are about to run outside one. Raises unless that is allowed.

    A container around specgen itself does not count: nothing says that it is a throw-away one,
    and its jobs would still share /tmp/checkpoints.
    """
    if not settings.container_only or contained:
        return False
    if not allow_host:
        raise SpecgenError(
            "these jobs assume a throw-away container: they delete ~/.netrc, change to "
            "/opt/megatron-lm, edit configs in place and share /tmp/checkpoints",
            hint=f"{remedy}, or pass --allow-host to run them one at a time with a scratch HOME",
        )
    return True
