"""Shell text that prepares a CI job's checkout, and keeps its upload small."""

from __future__ import annotations

from specgen.ci.settings import CiSettings, shell_line

# The runner makes the checkout as its own user, and git refuses it to the container's user.
_TRUST = """\
if command -v git >/dev/null && ! git rev-parse --git-dir >/dev/null 2>&1; then
  git config --global --add safe.directory "$PWD"
fi
"""
# A runner that ignores the image must keep its own files, so this acts only in a container.
_LINK = """\
if [ -e /.dockerenv ] || [ -e /run/.containerenv ] || [ -n "${{KUBERNETES_SERVICE_HOST:-}}" ]; then
  if [ ! {place} -ef {project} ]; then
    if [ -e {place} ]; then mv {place} "{place}.replaced.$$"; fi
    ln -sfn {project} {place}
  fi
fi
"""
# GitLab fails a job whose archive is too large, and has no switch against that.
_TRIM = """\
specgen_trim() {{
  find {results} -name checkpoints -prune -o -type f -exec du -k {{}} + | sort -n |
    awk '(total += $1) > {kilobytes} {{ sub(/^[0-9]+\\t/, ""); print }}' |
    while IFS= read -r file; do
      case "$file" in {results}/*) echo "too large to upload: $file"; rm -f -- "$file" ;; esac
    done
}}
trap 'specgen_trim || true' EXIT
"""


def prepare_container(settings: CiSettings) -> str:
    """Lets git read the checkout, and puts it where the jobs expect it."""
    if settings.checkout_place is None:
        return _TRUST
    project = '"$PWD"' + (shell_line(["/" + settings.folder]) if settings.folder else "")
    return _TRUST + _LINK.format(place=settings.checkout_place, project=project)


def trim_results(settings: CiSettings) -> str:
    """When the job ends, deletes and names its largest results until the rest fit the limit."""
    kilobytes = settings.gitlab_megabytes * 950
    return _TRIM.format(results=shell_line([settings.results]), kilobytes=kilobytes)
