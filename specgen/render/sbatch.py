"""One job as an sbatch script, from the `slurm` settings."""

from __future__ import annotations

import posixpath
import re

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import printable
from specgen.recipes.job import Job
from specgen.render.checkout import mounted_checkout, require_launched_on_checkout
from specgen.render.container import filled, handed_on, launcher_words, placeholders, start_command
from specgen.render.script import Renderer
from specgen.render.settings import Texts, read_run, read_slurm
from specgen.results.folder import OWN_FOLDER
from specgen.suite.suite import Suite

_GRES = re.compile(r"""--gres[= ]+['"]?([^'"]*)['"]?""")
_ACCELERATORS = re.compile(
    r"--gpus|-G|--(gres|tres-per-task)[= ](.*\{gpus|(.*\W)?(none|gpu|npu|dcu|mps|shard)\b)"
)
"""An option that asks for a job's devices, or says that the cluster schedules none."""


class SlurmSite:
    """The `slurm` settings as they hold for one job."""

    def __init__(self, suite: Suite, job: Job) -> None:
        self.slurm = read_slurm(suite.project.settings, job.platform)
        self._values = placeholders(suite, job)
        # Slurm adds up, or refuses, two requests for GPUs.
        asked = any(_ACCELERATORS.match(node.text) for node in self.slurm.directives)
        gpus = suite.gpus_per_node(job)
        self.gres = f"gpu:{gpus}" if gpus and not asked else None

    def options(self, nodes: Texts) -> list[tuple[str, Span]]:
        """Fill the options. The last --gres replaces all others, so each gets the job's GPUs."""
        return [
            (f"--gres={self.gres},{other[1]}", span)
            if self.gres and (other := _GRES.fullmatch(text)) and not _ACCELERATORS.match(text)
            else (text, span)
            for text, span in self.placed(nodes)
        ]

    def placed(self, nodes: Texts) -> list[tuple[str, Span]]:
        return [(filled(node, self._values), node.span) for node in nodes]

    def texts(self, nodes: Texts) -> list[str]:
        return [text for text, _ in self.placed(nodes)]

    def text(self, nodes: Texts) -> str | None:
        return next(iter(self.texts(nodes)), None)


def is_contained(suite: Suite, job: Job) -> bool:
    """Whether Slurm would start the job in a container."""
    site = SlurmSite(suite, job)
    return bool(site.text(site.slurm.image) or launcher_words(suite, job))


def sbatch_script(renderer: Renderer, job: Job) -> str:
    suite = renderer.suite
    site, settings = SlurmSite(suite, job), read_run(suite.project.settings, job)
    script = renderer.bash(job).removesuffix("\n")
    launcher = [] if site.text(site.slurm.image) else launcher_words(suite, job)
    require_launched_on_checkout(renderer, job, launcher)
    start = start_command(launcher, settings, contained=is_contained(suite, job))
    delimiter = "SPECGEN_END"
    while delimiter in script or delimiter in start:
        delimiter += "_" * len(delimiter)
    options = [
        word for text, _ in site.options(site.slurm.srun_options) for word in _option_words(text)
    ]
    variables = {
        "directives": _directives(suite, job, site),
        "master_addr": site.text(site.slurm.master_addr) if job.nodes > 1 else "127.0.0.1",
        "srun_options": [*_container_options(renderer, job, site), *options],
        "handed_on": handed_on(settings) if site.text(site.slurm.image) else [],
        "script": script,
        "start": start,
        "delimiter": delimiter,
        "own_folder": OWN_FOLDER,
    }
    return renderer.render("job.sbatch.j2", renderer.variables(job) | variables)


def _directives(suite: Suite, job: Job, site: SlurmSite) -> list[str]:
    extra = site.options(site.slurm.directives)
    gpus, ranks = suite.gpus_per_node(job), suite.ranks_per_node(job)
    own = [
        f"--job-name={job.id}",
        f"--nodes={job.nodes}",
        "--ntasks-per-node=1",
        f"--time={-(-job.time_limit // 60)}",
        "--no-requeue",
    ]
    if site.gres and not any(_GRES.fullmatch(text) for text, _ in extra):
        own.append(f"--gres={site.gres}")
    if not gpus and ranks > 1:
        own.append(f"--cpus-per-task={ranks}")
    named = [
        (f"--{key}={text}", span)
        for key, nodes in (("account", site.slurm.account), ("partition", site.slurm.partition))
        for text, span in site.placed(nodes)
    ]
    return own + [_directive(text, span) for text, span in [*named, *extra]]


def _option_words(option: str) -> list[str]:
    """Split an option: `--name=value` is one word whatever it holds, and `-n value` is two."""
    return [option] if re.match(r"[^\s=]+=", option) else option.split(None, 1)


def _directive(option: str, span: Span) -> str:
    """Quote an option for an #SBATCH line, where a space is an error and `#` ends the value."""
    parts = re.fullmatch(r"(--?[A-Za-z0-9][\w:.,-]*)(?:(=| +)(.*))?", option.strip(" "), re.ASCII)
    if parts is None or printable(option) != option:
        message = f"{option!r} cannot be written on an #SBATCH line"
        raise SpecgenError(message, span, hint="write --name=value", rule="invalid-shape")
    name, joint, value = parts.groups("")
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    if not re.fullmatch(r"[\w@%+=:,./-]*", value):
        value = '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
    return name + joint[:1] + value


def _container_options(renderer: Renderer, job: Job, site: SlurmSite) -> list[str]:
    image = site.text(site.slurm.image)
    if image is None:
        return []
    mounts = [
        "$OUTPUT_PATH:$OUTPUT_PATH",
        *_artifact_mounts(job, site),
        *site.texts(site.slurm.mounts),
    ]
    options = [f"--container-image={image}", "--no-container-mount-home"]
    if renderer.suite.project.settings.container_only:
        options.append("--container-writable")
        if folder := mounted_checkout(renderer, job, site.texts(site.slurm.mounts)):
            options.append(f"--container-workdir={folder}")
    else:
        mounts.insert(0, "$PWD:$PWD")
        options.append("--container-workdir=$PWD")
    return [*options, "--container-mounts=" + ",".join(mounts)]


def _artifact_mounts(job: Job, site: SlurmSite) -> list[str]:
    folder, span, mounts = site.text(site.slurm.artifacts), job.origin("artifacts"), []
    artifacts = job.spec.get("artifacts")
    for target, name in artifacts.items() if isinstance(artifacts, dict) else ():
        if not folder and not name.startswith("/"):
            hint = "set `slurm.artifacts` in specgen.yaml to the folder that holds it"
            raise SpecgenError(f"nothing says where the artifact {name} is", span, hint=hint)
        if re.search("[,:]", name + target):
            message = f"{name} cannot be mounted at {target}: pyxis splits mounts at `,` and `:`"
            raise SpecgenError(message, span, rule="invalid-shape")
        mounts.append(f"{posixpath.join(folder or '', name)}:{target}")
    return mounts
