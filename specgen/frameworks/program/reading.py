"""The reader for programs: what it follows, and what stands in for the rest."""

from __future__ import annotations

from functools import partial, reduce
from pathlib import Path
from typing import Any

from specgen.frameworks.config.nodes import NAMES as OMEGACONF
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.locate import fits_pin
from specgen.frameworks.program.entry import EntryFile
from specgen.frameworks.program.hydra import NAMES as HYDRA
from specgen.python.files import Files
from specgen.python.imports import load_effects
from specgen.python.objects import attribute
from specgen.python.reader import Reader
from specgen.python.stand_ins import OPAQUE, UNCHANGED, parsers, torch, transformers, tyro
from specgen.python.state import Run
from specgen.python.values import NOTHING, Builtin, GaveUp, raised

StandIns = tuple[tuple[str, Any], ...]
"""Values for names of a program's own, as `Reader` takes them."""
_LIBRARIES = frozenset(
    """accelerate apex boto3 cv2 datasets deepspeed diffusers einops flash_attn flax httpx
    huggingface_hub hydra jax lightning loguru matplotlib mlflow modelscope numpy omegaconf openai
    pandas peft PIL pyarrow pydantic pytorch_lightning ray requests rich safetensors scipy sglang
    sklearn tensorboard tensorflow timm tokenizers torch torchaudio torchvision tqdm
    transformer_engine transformers triton typing_extensions tyro vllm wandb yaml megatron
    """.split()  # noqa: SIM905
)
"""They take long to follow, and hold no checks of a program's own settings.
Megatron has a reader of its own."""
_ARGUMENT_MODULES = (
    *("transformers", "transformers.training_args", "transformers.training_args_seq2seq"),
)


class _ProgramFiles(Files):
    def __init__(self, context: Context, search: tuple[str, ...]) -> None:
        self._context = context
        others = (context.project.relative(each.root) for each in context.folders)
        super().__init__(context.project.root, search=[*search, *others])
        self._readable: dict[str, bool] = {}

    def _is_read(self, module: str) -> bool:
        top = module.partition(".")[0]
        if top in _LIBRARIES and module not in _ARGUMENT_MODULES:
            return False
        if top not in self._readable:
            path = Path(self.root, super().module_path(top) or "")
            holders = (each for each in self._context.folders if each.root in path.parents[:2])
            self._readable[top] = all(fits_pin(self._context.project, f, top) for f in holders)
        return self._readable[top]

    def module_path(self, module: str) -> str | None:
        return super().module_path(module) if self._is_read(module) else None

    def has_module(self, module: str) -> bool:
        return self._is_read(module) and super().has_module(module)


def _exit(run: Run, status: Any = None) -> None:
    raise raised(SystemExit, status)


def _import_module(run: Run, name: Any) -> Any:
    """Import by name. A program that picks one of its modules this way often tries several."""
    files = run.modules.files
    if type(name) is not str or not files.module_path(name.partition(".")[0]):
        return run.unknown()
    if not files.has_module(name) and run.catching:
        raise raised(ModuleNotFoundError, name)
    return run.modules.named(run, name)


def _give_up(run: Run, /, *args: Any) -> None:
    raise GaveUp("it uses exec or globals, which can change any of its variables")


def _replace_process(run: Run, /, *args: Any) -> None:
    raise GaveUp("it starts another program in its place")


_EXEC_FORMS = ("l", "le", "lp", "lpe", "v", "ve", "vp", "vpe")
_RECORD = ("torch.distributed.elastic.multiprocessing.errors", "torch.distributed.elastic")
_KNOWN: dict[str, Any] = {
    **{name: each for name, each in torch.NAMES.items() if type(each) is not Builtin},
    **{f"{package}.record": UNCHANGED for package in _RECORD},
    **dict.fromkeys(("torch.no_grad", "torch.inference_mode"), UNCHANGED),
    **dict.fromkeys(("sys.exit", "os._exit", "exit", "quit"), Builtin(_exit)),
    **dict.fromkeys(("pprint.pprint", "rich.print", "rich.pretty.pprint"), NOTHING),
    **dict.fromkeys(("pprint.pformat", "json.dump", "yaml.dump", "yaml.safe_dump"), OPAQUE),
    "importlib.import_module": Builtin(_import_module),
    **dict.fromkeys(("exec", "globals"), Builtin(_give_up)),
    **{f"os.exec{form}": Builtin(_replace_process) for form in _EXEC_FORMS},
    **parsers.NAMES,
    **transformers.NAMES,
    **tyro.NAMES,
    **OMEGACONF,
    **HYDRA,
}


@per_context
def program_reader(context: Context, search: tuple[str, ...], known: StandIns) -> Reader:
    """Return the reader that programs with the same import folders share."""
    return Reader(_ProgramFiles(context, search), _KNOWN | dict(known))


@per_context
def loaded_reader(
    context: Context, entry: EntryFile, known: StandIns, followed: tuple[str, ...]
) -> tuple[Reader, bool] | None:
    """Return a reader that knows nothing of the tables that the entry's imports may change, and
    whether they may change the command line. None if they change neither."""
    files = program_reader(context, entry.search, known).files
    tables, changes_arguments = load_effects(files, entry.path, followed)
    if not (tables or changes_arguments):
        return None
    reader = Reader(files, _KNOWN | dict(known))
    for module, name in tables:
        reader.follow(partial(_lose_table, module, name))
    return reader, changes_arguments


def _lose_table(module: str, name: str, run: Run) -> None:
    first, *attributes = name.split(".")
    run.lose(reduce(partial(attribute, run), attributes, run.modules.member(run, module, first)))
    run.modules.lost.update(run.lost)
