"""Which jobs a set of changed files affects."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from specgen.diff.facts import same_recipe
from specgen.plan.groups import Groups
from specgen.render.settings import read_launcher, read_templates
from specgen.suite.dependencies import BUILD, RECIPE, Change, Dependencies, Use
from specgen.suite.mentions import mentions
from specgen.suite.suite import Suite


@dataclass
class Affected:
    jobs: dict[str, str] = field(default_factory=dict)
    """Job id to the reason, for jobs whose own files changed."""
    groups: dict[str, str] = field(default_factory=dict)
    """Group name to the first changed path that it claims."""
    everything: str | None = None
    """Why every job is affected, if it is."""
    unaltered: set[str] = field(default_factory=set)
    """The ids of jobs that an edit of their recipe left as they were."""


def affected_by(suite: Suite, groups: Groups, paths: Iterable[str]) -> Affected:
    """Find what these paths affect. A changed recipe affects all of its jobs."""
    return _affected(suite, groups, [path for path in paths if not groups.ignores(path)], None, ())


def affected_since(
    suite: Suite, groups: Groups, revision: str, overrides: Mapping[str, str]
) -> Affected:
    from specgen.diff.revision import UnreadablePast, past_suite
    from specgen.files import git

    root = suite.project.root
    base = git.merge_base(root, revision)
    changed, untracked = git.changed_files(root, base), git.untracked_files(root, ":/")
    paths = [path for path in changed + untracked if not groups.ignores(path)]
    if not paths:
        return Affected()
    untracked_only = set(untracked).difference(changed)
    try:
        with past_suite(suite, base, overrides) as past:
            return _affected(suite, groups, paths, past, untracked_only)
    except UnreadablePast:
        return _affected(suite, groups, paths, None, untracked_only)


def _affected(
    suite: Suite,
    groups: Groups,
    paths: list[str],
    past: Suite | None,
    untracked_only: Collection[str],
) -> Affected:
    """Find what the paths affect. An untracked one, such as a log, counts only if it is used."""
    affected, claims = Affected(), _claims(suite, groups, paths)
    for path, names in claims.items():
        for name in names:
            affected.groups.setdefault(name, path)
    found = Dependencies(suite, Change(suite.project.root, paths), past)
    tracked = Change(suite.project.root, (path for path in paths if path not in untracked_only))
    # An entry script does not account for its file, since other jobs may import it.
    known = found.test_files.difference(*(_base_builds(s, found.uses) for s in (suite, past) if s))
    unclaimed = (p for p in tracked.paths if not (p in known or claims[p] or groups.harmless(p)))
    if first := next(unclaimed, None):
        affected.everything = f"{first} changed, which nothing claims"
    elif shared := _settings_files(suite, tracked) or _watched(found):
        affected.everything = f"{min(shared)} changed, which any job may depend on"
    else:
        found.uses += mentions(suite, tracked)
    _take_uses(affected, suite, past, found.uses)
    return affected


def _watched(found: Dependencies) -> set[str]:
    found.watch()
    return found.shared


def _claims(suite: Suite, groups: Groups, paths: list[str]) -> dict[str, list[str]]:
    """Each path to the names of the groups that claim it."""
    # A preset's group that has no job in this checkout says nothing about its files.
    active = [g for g in groups.by_name.values() if g.own or suite.matching(g.select)]
    return {path: [group.name for group in active if group.claims(path)] for path in paths}


def _base_builds(suite: Suite, uses: Iterable[Use]) -> set[str]:
    """The build recipes that another may be built on: one that it names, or that no job names."""
    names = {path: recipe.build.name for path, recipe in suite.recipes.items() if recipe.build}
    texts = {path: suite.recipes[path].document.text for path in names}
    named = {p for p in names for other in texts if other != p and names[p] in texts[other]}
    return named | (names.keys() - {use.path for use in uses if use.role == BUILD})


def _settings_files(suite: Suite, change: Change) -> set[str]:
    """The changed files that shape how every job starts, whichever group claims them."""
    settings = suite.project.settings
    launcher, templates = read_launcher(settings), read_templates(settings)
    named = [word.removeprefix("$PWD/") for node in launcher for word in node.text.split()]
    named += [settings.document.path] if settings.document else []
    found = {path for name in named for path in change.reaching(name)}
    if templates:
        folder = change.absolute(templates.text) + "/"
        found.update(path for path in change.paths if change.absolute(path).startswith(folder))
    return found


def _take_uses(affected: Affected, suite: Suite, past: Suite | None, uses: Iterable[Use]) -> None:
    before = {job.id: job for job in past.jobs} if past else {}
    for path, job, role in uses:
        old = before.get(job.id)
        if role != RECIPE or past is None:
            affected.jobs.setdefault(job.id, f"its {role} {path} changed")
        elif old is None:
            affected.jobs.setdefault(job.id, f"its recipe {path} adds it")
        elif same_recipe(past, old, suite, job):
            affected.unaltered.add(job.id)
        else:
            affected.jobs.setdefault(job.id, f"its recipe {path} alters it")
