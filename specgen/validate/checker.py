"""Applies the rules to recipes, jobs, configs and goldens, reading each file once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, SpecgenError, Unchecked
from specgen.core.values import World
from specgen.files.schema import check_shape
from specgen.frameworks.aspects import Examined
from specgen.frameworks.framework import Context, Launch
from specgen.frameworks.launches import check_launches
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.program.launch import own_program
from specgen.frameworks.registry import read
from specgen.golden.compare.needs import reads_golden
from specgen.golden.remembered import GoldenChecker
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.shell.rules.home_paths import check_paths
from specgen.suite.harness import harness_rules
from specgen.suite.inventory import Usage, config_of_golden, is_config, is_golden
from specgen.suite.suite import Suite
from specgen.validate.rules import entries, recipes, test_cases
from specgen.validate.rules.files import duplicate_keys
from specgen.validate.rules.names import check_named_flags
from specgen.validate.rules.unread import unused_axes


class Checker:
    """Collects findings. Those that touch only unused files are kept apart, in `inactive`."""

    def __init__(self, suite: Suite, context: Context) -> None:
        self.suite, self.project, self.context = suite, suite.project, context
        self.settings, self.harness = suite.project.settings, suite.harness
        self._harness_rules = harness_rules(self.harness)
        self._goldens = GoldenChecker(self.project, self.harness)
        self.findings: list[Finding] = []
        self.inactive: list[Finding] = []
        self.files: set[str] = set()
        self.jobs = 0
        self.launches: set[Examined] = set()
        self._done: dict[object, list[Finding]] = {}
        self.absent_entries: list[tuple[Job, str]] = []
        self._builds = [recipe.build.name for recipe in suite.recipes.values() if recipe.build]

    def _once(self, key: object, check: Callable[[], Iterable[Finding]]) -> list[Finding]:
        if key not in self._done:
            self._done[key] = list(errors_as_findings(check))
        return self._done[key]

    def check_recipe(self, path: str) -> None:
        self.files.add(path)
        self.findings += self.suite.broken.get(path, ())
        if recipe := self.suite.recipes.get(path):
            document = recipe.document
            self.findings += check_shape(document, "recipe")
            self.findings += duplicate_keys(document)
            self.findings += recipes.check_recipe(recipe)
            self.findings += unused_axes(recipe, self.settings)
            self.findings += check_paths(path, document.text)
            self.findings += self._harness_rules.check_recipe(recipe)

    def check_duplicates(self, ids: Collection[str]) -> None:
        for job, first, found in recipes.duplicate_jobs(self.suite):
            if job.id in ids or first.id in ids:
                self.findings.append(found._replace(jobs=(job.id,)))

    def check_sweeps(self, ids: Collection[str]) -> None:
        for job, found in recipes.emptied_sweeps(self.suite):
            if job.id in ids:
                (self.inactive if job.disabled else self.findings).append(found)
        for path, cover in self.suite.covers.items():
            if any(job.id in ids for job in self.suite.recipes[path].jobs) and cover.sweeps:
                from specgen.validate.rules.cover import check_cover

                self.findings += check_cover(self.suite, path)

    def check_script(self, path: str) -> None:
        from specgen.validate.scripts import check_script

        def check() -> list[Finding]:
            launches, found = check_script(path, self.context, self.launches)
            if launches or found:
                self.files.add(path)
            return found

        self.findings += errors_as_findings(check)

    def check_entries(self) -> None:
        """Check the entry scripts of the jobs so far.

        It asks git, so it is done once for all of them.
        """
        if self.absent_entries:
            self.findings += entries.check_entries(self.suite, self.absent_entries)

    def check_jobs(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self.jobs += 1
            found: list[Finding] = [*self.suite.faults.get(job.id, ())]
            found += recipes.check_vocabularies(job, self.settings)
            # A misspelled value would be reported again for each file named after it.
            spelled_right = not any(each.rule.startswith("unknown-") for each in found)
            found += recipes.check_build_and_script(
                job, self._builds if spelled_right and not self.suite.broken else ()
            )
            if job.id not in self.suite.faults:
                found += errors_as_findings(partial(self._test_case, job, spelled_right))
            ids = (job.id,)
            self.findings += (
                f._replace(jobs=ids) if isinstance(f, Diagnostic) else f for f in found
            )

    def _test_case(self, job: Job, spelled_right: bool) -> Iterator[Finding]:
        suite = self.suite
        job_files, config, started = suite.files(job), suite.config(job), suite.start(job)
        launches = [read(command, self.context) for command in started.commands]
        yield from test_cases.check_gpus(job, started, [launch.world for launch in launches])
        yield from recipes.check_args(job, self.harness)
        yield from started.findings
        yield from self._harness_rules.check_job(job, config)
        self.absent_entries += ((job, p) for p in entries.absent_entries(suite, job, started))
        if config:
            yield from self._config(config)
            yield from self._harness_rules.check_start(job, config, launches)
        key = (
            (job_files.config, job.platform, job.test_case, str(job.spec.get("args"))),
            (job.origin("script"), *(node.span for node in job.args.values())),
            tuple(command._replace(config=None) for command in started.commands),
        )
        yield from self._once(key, lambda: self._launches(job.test_case or "", config, launches))
        for command in started.programs:
            if own := own_program(command, self.context):
                tally = None if launches else self.launches  # It may only prepare the data.
                program = [read(own, self.context)]
                yield from self._once(own, partial(check_launches, program, tally))
        if job_files.golden and spelled_right:
            yield from self._golden(job, job_files.golden, config)

    def _config(self, config: ModelConfig) -> list[Finding]:
        def check() -> Iterator[Finding]:
            yield from check_shape(config.document, "model-config")
            yield from duplicate_keys(config.document, is_config=True)
            yield from test_cases.check_config(config, self.harness.comparer)
            yield from self._harness_rules.check_config(config)
            if any(key.startswith("METRIC") for key in config.root.values):
                from specgen.validate.rules.goldens import check_metrics, loose_tolerances

                yield from check_metrics(self.project, config, self.harness.comparer)
                yield from loose_tolerances(config.root.get("METRIC_TOLERANCES"))

        self.files.add(config.path)
        return self._once(config.path, check)

    def _launches(
        self, name: str, config: ModelConfig | None, launches: list[Launch]
    ) -> Iterator[Finding]:
        if config:
            flags = [each.megatron for each in launches if each.megatron and each.command.config]
            yield from test_cases.check_name(name, config, flags)
            yield from check_named_flags(name, flags, chosen_release(self.context).release)
            yield from self._harness_rules.check_flags(config, flags)
        yield from check_launches(launches, self.launches)

    def _golden(self, job: Job, path: str, config: ModelConfig | None) -> Iterator[Finding]:
        compares = reads_golden(self.suite, job)
        first = self._first_readers.get(path, job) if compares else job
        if first.spec.get("args") != job.spec.get("args"):
            message = f"jobs with different `args` all read {path}"
            yield test_cases.SHARED_GOLDEN.at(
                job.origin("args"), message, Note("one of them", first.span)
            )
        if not self.project.exists(path):
            if compares:
                hint = "run the job, then `specgen golden update`"
                yield test_cases.MISSING_GOLDEN.at(
                    job.span, f"the golden {path} does not exist", hint=hint, facts=[path]
                )
            return
        last = self.suite.last_step(job)
        found = self._once(
            (path, config and config.path, last), lambda: self._read_golden(path, config, last)
        )
        if compares:
            yield from found
        else:
            self.inactive += found

    @cached_property
    def _first_readers(self) -> dict[str, Job]:
        """The first job that reads each golden. Empty unless `args` tell some jobs apart."""
        suite, first = self.suite, dict[str, Job]()
        for job in suite.jobs if any(job.spec.get("args") for job in suite.jobs) else ():
            with suppress(SpecgenError):
                path = suite.files(job).golden
                if path and path not in first and reads_golden(suite, job):
                    first[path] = job
        return first

    def _read_golden(
        self, path: str, config: ModelConfig | None, last: int | None
    ) -> list[Diagnostic]:
        self.files.add(path)
        return self._goldens.check(path, config, last)

    @cached_property
    def _usage(self) -> Usage | None:
        try:
            return Usage(self.suite)
        except SpecgenError as error:
            path = error.span.path if error.span else "."
            reason = "a recipe that cannot be expanded may use any file"
            self.findings += (
                Unchecked(rule, path, reason) for rule in ("orphan-test-case", "orphan-golden")
            )
            return None

    def check_lone_config(self, path: str, world: World | None) -> None:
        """Check a config that no job uses. With a size, it is checked as if a job did."""
        self.files.add(path)
        belongs = self.suite.has_recipes and is_config(self.suite, path)
        orphan = belongs and self._usage is not None and self._usage.is_orphan_config(path)
        if orphan:
            found = test_cases.ORPHAN_TEST_CASE.at(Span(path), "no job uses this test case")
            self.findings.append(found._replace(inactive=True))

        def check() -> Iterator[Finding]:
            config = self.suite.read_config(path)
            yield from self._config(config)
            in_own_folder = path.endswith("model_config.yaml")
            name = (self.project.root / path).parent.name if in_own_folder else ""
            commands = self.harness.start_alone(config, world)
            yield from self._launches(name, config, [read(each, self.context) for each in commands])

        (self.inactive if orphan and not world else self.findings).extend(errors_as_findings(check))

    def check_lone_golden(self, path: str) -> None:
        belongs = self.suite.has_recipes and is_golden(self.suite, path)
        if belongs and self._usage and self._usage.is_orphan_golden(path):
            found = test_cases.ORPHAN_GOLDEN.at(Span(path), "no job reads this golden")
            self.findings.append(found._replace(inactive=True))
        config = None
        if belongs and (beside := config_of_golden(self.suite, path)):
            with suppress(SpecgenError):
                config = self.suite.read_config(beside)
        harness = self.harness
        last = harness.last_step(config, harness.config_arguments(config)) if config else None
        (self.inactive if belongs else self.findings).extend(self._read_golden(path, config, last))


def errors_as_findings(check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    """Run a check, and turn its error into a finding.

    A file that cannot be read is one finding, and hides no other.
    """
    try:
        yield from check()
    except SpecgenError as error:
        yield from error.diagnostics()
