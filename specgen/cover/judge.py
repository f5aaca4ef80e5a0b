"""Whether one combination of a sweep is valid, by the checks that `validate` makes of a launch."""

from __future__ import annotations

from collections.abc import Mapping

from specgen.core.diagnostics import Diagnostic, Finding, InvalidInput
from specgen.cover.solver import RefusedValues
from specgen.frameworks.framework import Context
from specgen.frameworks.launches import check_launches
from specgen.frameworks.registry import read
from specgen.project.ignores import is_ignored
from specgen.recipes.job import Job
from specgen.recipes.matrix import point_of
from specgen.recipes.recipe import JobMaker
from specgen.recipes.sweeps import Labels, Sweep
from specgen.suite.suite import Suite


class CombinationJudge:
    """Judges by the project's own settings, because everybody shares the record."""

    def __init__(self, suite: Suite, recipe: str, overrides: Mapping[str, str]) -> None:
        self.suite, self.project = suite, suite.project
        self._document = suite.recipes[recipe].document
        self._maker = JobMaker(self._document, self.project.settings.scopes, overrides)
        self._contexts = {
            hints: Context(self.project, hints=hints).portable() for hints in (False, True)
        }
        self._found: dict[object, list[Finding]] = {}

    def job(self, sweep: Sweep, combination: Labels) -> Job:
        row = sweep.narrowed(combination)
        job = self._maker.make(0, point_of(row, [choices[0] for choices in row.axes.values()]))
        if self._maker.faults:
            raise InvalidInput(list(dict.fromkeys(fault for _, fault in self._maker.faults)))
        return job

    def findings(self, job: Job) -> list[Finding]:
        """Check the job's launches. Raises if its config is missing or unreadable."""
        harness = self.suite.harness
        files = harness.job_files(job)
        config = self.suite.config_at(files.config, job)
        started = harness.start(job, files, config)
        commands = tuple(each._replace(config=None) for each in started.commands)
        key = (files.config, job.platform, str(job.spec.get("args")), commands)
        if key not in self._found:
            # A finding's line, and so the comment that ignores it, can depend on its repair.
            texts = (self._document.text, config.document.text if config else "")
            context = self._contexts[any("ignore[" in text for text in texts)]
            self._found[key] = [*check_launches([read(c, context) for c in started.commands])]
        return [*started.findings, *self._found[key]]

    def refusals(self, job: Job) -> list[RefusedValues]:
        severities = self.project.settings.severities
        return [
            RefusedValues(each.rule, each.message)
            for each in self.findings(job)
            if isinstance(each, Diagnostic)
            and severities.get(each.rule, each.severity) == "error"
            and not is_ignored(each, self.project)
        ]
