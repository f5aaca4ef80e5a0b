"""Megatron-LM's GitHub launcher starts one container on one machine, whatever `nodes` says."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Diagnostic, Note
from specgen.core.registry import define
from specgen.frameworks.framework import Launch
from specgen.frameworks.registry import read
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.suite.harness.megatron_lm.ci_scripts import GITHUB_LAUNCHER, CiScripts
from specgen.suite.harness.megatron_lm.harness import GITHUB_WORKFLOW, MegatronLM

ONE_NODE = define(
    "github-one-node",
    "error",
    """A job of a GitHub scope needs several nodes, and Megatron-LM's GitHub launcher starts one.

    That launcher ignores `nodes`, so the layout must fit the GPUs of one node. Switch the rule off
    if your pipeline comes from `specgen ci`, which does not ignore it.

        spec: {nodes: 2, gpus: 4}    # and a config with TP 4 and PP 2
        products: [{test_case: [gpt], products: [{scope: [mr-github]}]}]

    Keep the job in the GitLab scopes, and give GitHub a copy with a smaller layout: `specgen new`.
    """,
    subject="Test cases",
)
_SCOPES = ("mr-github", "mr-github-slim", "L0", "L1")


def check_on_one_node(
    harness: MegatronLM,
    scripts: CiScripts,
    job: Job,
    config: ModelConfig,
    launches: Sequence[Launch],
) -> Iterator[Diagnostic]:
    if job.nodes == 1 or job.scope not in _SCOPES or not _gets_one_node(scripts, job):
        return
    alone = job._replace(spec={**job.spec, "nodes": 1})
    commands = harness.start(alone, harness.job_files(job), config).commands
    for command, launch in zip(commands, launches, strict=True):
        error = read(command, launch.context).layout_error()
        if error and not launch.layout_error():
            yield ONE_NODE.at(
                job.origin("scope"),
                f"on GitHub this job gets 1 node, not {job.nodes}: {error.message}",
                Note("the GitHub launcher ignores this", job.origin("nodes")),
                Note("the layout", error.span),
                hint="give this scope a copy of the test that fits one node",
                stage=error.stage,
            )


def _gets_one_node(scripts: CiScripts, job: Job) -> bool:
    """Tell whether GitHub starts the job on one node. A copy of only the test data says yes."""
    launcher, workflow = scripts.source(GITHUB_LAUNCHER), scripts.source(GITHUB_WORKFLOW)
    if not (launcher or workflow):
        return scripts.is_copy
    ignores_nodes = "DockerExecutor" in launcher and not re.search("(?i)nodes", launcher)
    return ignores_nodes and f"--platform {job.platform}" in workflow
