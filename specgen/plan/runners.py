"""The machines that jobs are packed on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import plural
from specgen.files.nodes import MapNode, Scalar
from specgen.plan.picking import Pick
from specgen.project.settings import Settings


class Runner(NamedTuple):
    name: str | None
    """None for one that specgen.yaml does not list."""
    gpus: int
    """Per node."""
    nodes: int = 1
    platforms: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    span: Span | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.gpus * self.nodes, self.nodes

    @property
    def title(self) -> str:
        size = shape(self.nodes, self.gpus)
        return f"{self.name} ({size})" if self.name else size

    def serves(self, platform: str | None) -> bool:
        return platform is None or not self.platforms or platform in self.platforms

    def holds(self, pick: Pick) -> bool:
        return pick.gpus <= self.gpus and pick.job.nodes <= self.nodes


def shape(nodes: int, gpus: int) -> str:
    each = plural(gpus, "GPU")
    return f"{plural(nodes, 'node')} x {each}" if nodes > 1 else each


def too_large(nodes: int, gpus: int) -> bool:
    return nodes * max(gpus, 1) > limits.RUNNER_GPUS


def read_runners(settings: Settings) -> list[Runner]:
    """Read `runners`, smallest first. Of two alike, one that names platforms comes first."""
    runners = []
    for name, node in settings.root.mapping("runners").values.items():
        if isinstance(node, Scalar):
            runner = Runner(name, int(float(node.text)))
        else:
            assert isinstance(node, MapNode)
            gpus, nodes = node.integer("gpus", 1), node.integer("nodes", 1)
            runner = Runner(name, gpus, nodes, node.texts("platforms"), node.texts("labels"))
        if too_large(runner.nodes, runner.gpus):
            message = f"the runner {name} has more than the limit of {limits.RUNNER_GPUS:,} GPUs"
            raise SpecgenError(message, node.span, rule="over-limit")
        runners.append(runner._replace(span=node.span))
    return sorted(runners, key=lambda runner: (runner.size, not runner.platforms))


def usable_runners(
    runners: Sequence[Runner], asked: Runner | None, platform: str | None, picks: Sequence[Pick]
) -> list[Runner]:
    """The runners that `picks`, all of one platform, may use. Smallest first."""
    serving = [runner for runner in runners if runner.serves(platform)]
    if asked:
        return [next((runner for runner in serving if runner.size == asked.size), asked)]
    return serving if runners else [_default_runner(picks)]


def _default_runner(picks: Sequence[Pick]) -> Runner:
    """Return the smallest runner that holds each job, for a project that lists no runners."""
    sane = [pick for pick in picks if not too_large(pick.job.nodes, pick.gpus)]
    gpus = max((pick.gpus for pick in sane), default=0)
    nodes = max((pick.job.nodes for pick in sane), default=1)
    return Runner(None, gpus, min(nodes, limits.RUNNER_GPUS // max(gpus, 1)))


def why_no_runner(pick: Pick, runners: Sequence[Runner]) -> str:
    """Why none of the offered `runners` can take the job."""
    if not runners:
        return f"no runner takes the platform {pick.job.platform}"
    return f"needs {shape(pick.job.nodes, pick.gpus)}; the largest runner is {runners[-1].title}"
