"""Makes sure that a job in a container tests the checkout, and not the image's copy of the code."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from specgen.core.diagnostics import SpecgenError
from specgen.recipes.job import Job
from specgen.render.script import Renderer
from specgen.suite.suite import Suite

_ENGINES = ("docker", "podman", "nerdctl", "apptainer", "singularity")
_OWN_COPY = "so it would not test this checkout"


def expected_place(suite: Suite, job: Job, key: str = "script") -> str | None:
    """The folder, such as /opt/megatron-lm, in which the job's script expects the project."""
    place, script = suite.harness.fixed_checkout, job.template(key)
    return place if place and script and _names(place, script.text) else None


def _names(place: str, text: str) -> bool:
    return bool(re.search(re.escape(place) + r"(?![\w.-])", text))


def mounted_checkout(renderer: Renderer, job: Job, mounts: Sequence[str]) -> str | None:
    """Where pyxis's `mounts` put the project of a container-only job. Raises if they do not.

    specgen adds no such mount by itself, because these jobs edit files in place.
    """
    suite = renderer.suite
    root, place = suite.project.root.resolve(), expected_place(suite, job)
    targets = [
        os.path.normpath(os.path.join(target, os.path.relpath(root, source)))
        for source, target in (_ends(root, each) for text in mounts for each in text.split(","))
        if root.is_relative_to(source)
    ]
    # The value of a variable other than PWD is known only on the node.
    if place and any(
        _names(f":{place}", text) for text in mounts if re.match(r"\$(?!\{?PWD)", text)
    ):
        targets.append(place)
    found = next((target for target in targets if place in (None, target)), None)
    if not _fetches_own(renderer, job, exposed=bool(found)) and not found:
        raise SpecgenError(
            f"{job.id} starts in an image with no mount of the project, {_OWN_COPY}",
            suite.project.settings.place("slurm"),
            hint=f'add "$PWD:{place or "$PWD"}" to `slurm.mounts`; jobs can then edit its files',
        )
    return found


def _ends(root: Path, mount: str) -> tuple[Path, str]:
    """Return the source and the target of SOURCE[:TARGET[:FLAGS]]."""
    parts = mount.split(":")
    source = re.sub(r"^\$(PWD\b|\{PWD\})", ".", parts[0])
    return Path(os.path.realpath(root / os.path.expandvars(source))), parts[:2][-1]


def require_launched_on_checkout(renderer: Renderer, job: Job, launcher: Sequence[str]) -> None:
    """Raises if the launcher is a container engine that mounts nothing where the job looks."""
    place = expected_place(renderer.suite, job)
    if not place or not launcher:
        return
    mounted = any(_names(place, word) for word in launcher)
    if not (_fetches_own(renderer, job, exposed=mounted) or mounted or _is_wrapper(launcher)):
        raise SpecgenError(
            f"{job.id} runs the code in {place}, where `launcher` mounts nothing, {_OWN_COPY}",
            renderer.suite.project.settings.place("launcher"),
            hint=f"mount $PWD:{place}; the jobs can then edit its files",
        )


def _is_wrapper(launcher: Sequence[str]) -> bool:
    """Whether the launcher is the project's own program, whose mounts specgen cannot see."""
    return not any(os.path.basename(word) in _ENGINES for word in launcher)


def unseen_place(suite: Suite, job: Job, launcher: Sequence[str]) -> str | None:
    """Where a wrapper must put the checkout, if its words do not show that it does."""
    place = expected_place(suite, job)
    unseen = place and launcher and not any(_names(place, word) for word in launcher)
    return place if unseen and _is_wrapper(launcher) else None


def require_host_checkout(renderer: Renderer, job: Job) -> None:
    """Raises if a job that starts without a container would not find the checkout."""
    root, place = renderer.suite.project.root, expected_place(renderer.suite, job)
    there = bool(place and os.path.exists(place) and os.path.samefile(place, root))
    if place and not _fetches_own(renderer, job, exposed=there) and not there:
        raise SpecgenError(
            f"{job.id} runs the code in {place}, which is another folder, {_OWN_COPY}",
            hint=f"mount the checkout at {place}, or make that path a link to it",
        )


def require_container(*, allow_host: bool, keys: str) -> None:
    """Refuse to run container-only jobs outside a container. `keys` are the settings for one.

    A container around specgen itself does not count: nothing says that it is a throw-away one,
    and its jobs would still share /tmp/checkpoints.
    """
    if not allow_host:
        raise SpecgenError(
            "these jobs assume a throw-away container: they delete ~/.netrc, change to "
            "/opt/megatron-lm, edit configs in place and share /tmp/checkpoints",
            hint=f"set {keys} in specgen.yaml, "
            "or pass --allow-host to run them one at a time with a scratch HOME",
        )


def _fetches_own(renderer: Renderer, job: Job, *, exposed: bool) -> bool:
    """Whether `script_setup` fetches the code. Raises if that would delete the user's checkout."""
    place = renderer.options.with_setup and expected_place(renderer.suite, job, "script_setup")
    if place and exposed:
        raise SpecgenError(
            f"the `script_setup` of {job.id} replaces {place}, which is your checkout",
            job.origin("script_setup"),
            hint="leave out --with-setup",
        )
    return bool(place)
