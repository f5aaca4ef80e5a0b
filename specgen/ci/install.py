"""Where a pipeline gets specgen from, and the shell text that installs it."""

from __future__ import annotations

import json
import re

from specgen.core.diagnostics import Span, SpecgenError

_SOURCE = re.compile(r"(?:[\w.\[\],-]+ *@ *)?[a-z][a-z+]*://\S+|\.{0,2}/.*|\.{1,2}|\.\[[\w,]+\]")
# Over HTTP, a user name alone is usually a token. Over SSH it is not.
_CREDENTIAL = re.compile(
    r"https?://[^/@]+@|://[^/@]*:[^/@]+@|[?&][\w-]*(token|key|secret|password|sig\w*)=[^&]", re.I
)
_SECRET_REFERENCE = re.compile(r"([\w-]+:)?\$\{\{secrets\.\w+\}\}@?")

# Only the program is put on PATH, so that `python` stays the one that the tests expect.
# NVIDIA's images set PIP_CONSTRAINT to pins for their own packages, which would bind ours too.
INSTALL = """\
specgen_home="${RUNNER_TEMP:-$PWD}/.specgen-tool"
if [ -n "${SPECGEN_SOURCE:-}" ]; then
  python3 -m venv --clear "$specgen_home"
  env -u PIP_CONSTRAINT "$specgen_home/bin/pip" install --quiet -- "$SPECGEN_SOURCE"
  mkdir "$specgen_home/path"
  ln -s ../bin/specgen "$specgen_home/path/specgen"
elif ! command -v specgen >/dev/null; then
  echo "specgen is not installed: set the CI variable SPECGEN_SOURCE to its git URL or path." >&2
  echo "A fork does not get that variable: for forks, generate this file with --install." >&2
  exit 1
fi
"""


def check_source(source: str, span: Span | None) -> None:
    if _CREDENTIAL.search(_SECRET_REFERENCE.sub("", source)):
        # With a span, the error would quote the line.
        where = f" ({span.path}:{span.line})" if span else ""
        raise SpecgenError(
            f"the address to install specgen from{where} holds a password or token, "
            "which anyone who reads the pipeline would see",
            hint="leave it out, and give the runner its own credentials for that host",
            rule="invalid-shape",
        )
    if not _SOURCE.fullmatch(source):
        raise SpecgenError(
            f"{source!r} is not a git URL or a path, and the specgen on PyPI is another project",
            span,
            hint="write git+https://HOST/OWNER/specgen@TAG, or a path that starts with ./ or /",
            rule="invalid-shape",
        )


def own_source() -> str | None:
    """The address and version that this specgen was installed from, as pip recorded them.

    None for a folder or file on this machine, which no runner can reach.
    """
    from importlib import metadata

    try:
        record = json.loads(metadata.distribution("specgen").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    address: str = record.get("url", "file:")
    if address.startswith("file:"):
        return None
    if vcs := record.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    if folder := record.get("subdirectory"):
        address += f"#subdirectory={folder}"
    check_source(address, None)
    return address
