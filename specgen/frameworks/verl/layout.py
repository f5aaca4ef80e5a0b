"""How each role of a verl launch splits its ranks and its batches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from specgen.core.sizes import Size, UnknownSize
from specgen.core.wording import plural
from specgen.frameworks.checks import if_known
from specgen.frameworks.framework import Role
from specgen.frameworks.megatron.layout import describe
from specgen.frameworks.verl.launch import AXES, Server, Trainer, VerlRun
from specgen.frameworks.verl.rules.batch import scoring_prefix, sequences
from specgen.frameworks.verl.to_megatron import role_launch

Row = tuple[str, str]


def role_layouts(run: VerlRun, release: int) -> tuple[Role, ...]:
    trainers, servers, _ = run.roles()
    return (*(_trainer(run, r, release) for r in trainers), *(_server(run, r) for r in servers))


def _trainer(run: VerlRun, role: Trainer, release: int) -> Role:
    if run.engine == "megatron":
        mode = "inference" if role.name == "reference" else "pretraining"
        layout = describe(role_launch(run, role)._replace(mode=mode), release, role.name)
    else:
        tp, pp, cp, ep, etp = (if_known(partial(run.axis, role, name)) for name in AXES)
        dp = if_known(partial(run.data_parallel, role))
        engine = {"dp": "FSDP", "": "unknown"}.get(run.engine, run.engine)
        if run.engine in ("dp", "veomni") and cp != 1:
            engine += "; CP is the Ulysses size"
        edp = dp if ep == 1 else None
        layout = Role(
            role.name, run.world.size, tp, pp, cp, ep, etp, dp, edp, (("engine", engine),)
        )
    return layout._replace(details=(*layout.details, *_batches(run, role, layout.dp)))


def _batches(run: VerlRun, role: Trainer, dp: int | None) -> Iterator[Row]:
    if run.supervised:
        total = if_known(partial(run.config.size, "data.train_batch_size"))
        yield "train batch", _shared(total, dp)
        keys = "data.use_dynamic_bsz", "data.max_token_len_per_gpu", "data.micro_batch_size_per_gpu"
        yield "micro-batch", _micro(run, *keys, total, dp)
        return
    batch = if_known(partial(sequences, run, "data.train_batch_size"))
    if not run.streams():
        yield "train batch", _prompts(run, "data.train_batch_size") + _shared(batch, dp)
    if role.name != "reference":
        mini = if_known(partial(sequences, run, key := role.prefix + "ppo_mini_batch_size"))
        yield "mini-batch", _prompts(run, key) + _shared(mini, dp)
        names = "use_dynamic_bsz", "ppo_max_token_len_per_gpu", "ppo_micro_batch_size_per_gpu"
        switch, tokens, size = (role.prefix + name for name in names)
        yield "micro-batch", _micro(run, switch, tokens, size, mini, dp)
    if role.name != "critic":
        names = "use_dynamic_bsz", "max_token_len_per_gpu", "micro_batch_size_per_gpu"
        switch, tokens, size = (f"{scoring_prefix(role)}log_prob_{name}" for name in names)
        yield "log-prob micro-batch", _micro(run, switch, tokens, size, batch, dp)


def _prompts(run: VerlRun, key: str) -> str:
    prompts, total = if_known(partial(run.config.size, key)), if_known(partial(sequences, run, key))
    return f"{plural(prompts, 'prompt')} x {total // prompts} = " if prompts and total else ""


def _shared(total: int | None, dp: int | None) -> str:
    if total is None:
        return "unknown"
    share = f", {total / dp:.10g} per rank" if dp else ""
    return plural(total, "sequence") + share


def _micro(
    run: VerlRun, switch: str, tokens: str, size: str, total: int | None, dp: int | None
) -> str:
    try:
        if run.config.on(switch):
            return f"dynamic, up to {plural(run.config.size(tokens), 'token')} per rank"
        micro = run.config.optional_size(size)
    except UnknownSize:
        return "unknown"
    if micro is None:
        return "not set"
    count = f", {total / dp / micro:.10g} in turn" if total and dp else ""
    return f"{plural(micro, 'sequence')} per rank{count}"


def _server(run: VerlRun, role: Server) -> Role:
    def pool() -> Size:
        own = run.own_pool(role)
        return run.gpus(own, least=0) if own else run.world_size()

    tp, pp, ep, dp = (
        if_known(partial(run.config.size, f"{role.prefix}{axis}_parallel_size"))
        for axis in ("tensor_model", "pipeline_model", "expert", "data")
    )
    world, replica = if_known(pool), if_known(partial(run.replica, role))
    rows = []
    if not (engine := run.config.get(role.prefix + "name")).unknown and engine.text != "null":
        rows.append(("engine", engine.text))
    if world is not None and replica:
        where = "a pool of its own" if run.own_pool(role) else "the training GPUs"
        count = (
            f"{world // replica} of "
            if role.name == "teacher" or not role.name.startswith("teacher")
            else ""
        )
        rows.append(("replicas", f"{count}{plural(replica, 'GPU')} each, on {where}"))
    etp = None if ep is None else tp if ep == 1 else 1
    edp = None if ep is None else dp if ep == 1 else 1
    return Role(role.name, world, tp, pp, 1, ep, etp, dp, edp, tuple(rows))
