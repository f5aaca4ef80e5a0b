"""A recipe against the config classes that its entry script validates."""

import pytest

from tests.support import write_tree

RECIPE, DRIVER = "examples/configs/recipes/small.yaml", "tests/test_suites/small.sh"
BASE, ENTRY, CLASSES = "examples/configs/base.yaml", "examples/run_sft.py", "nemo_rl/settings.py"
TREE = {
    BASE: """
        sft:
          steps: 10
          notes: none
          rate: 1e-4
          template: "{}"
        policy:
          model_name: Qwen/Qwen3-8B
          precision: half
          dtensor_cfg: {enabled: true}
          adapter: {enabled: false}
        cluster: {num_nodes: 1, gpus_per_node: 8}
    """,
    RECIPE: "defaults: ../base.yaml\nsft: {steps: 20}\n",
    DRIVER: f'python {ENTRY} --config {RECIPE} "$@"\n',
    ENTRY: """
        from nemo_rl.settings import MasterConfig

        def main():
            args, overrides = parse_args()
            config = load_config(args.config)
            if overrides:
                print(overrides)
                config = parse_hydra_overrides(config, overrides)
            config = OmegaConf.to_container(config, resolve=True)
            config = MasterConfig(**config)
    """,
    CLASSES: """
        from typing import Annotated, Literal, NotRequired, Required, TypedDict
        from pydantic import BaseModel, Field, model_validator

        class NoAdapter(TypedDict):
            enabled: Literal[False]

        class Adapter(TypedDict, total=False):
            enabled: Required[Literal[True]]
            rank: Required[int]
            dropout: float

        class Policy(TypedDict):
            precision: Literal["half", "full"]
            adapter: Adapter | NoAdapter
            frozen: NotRequired[list[str]]

        class Sft(BaseModel, extra="allow"):
            steps: int
            rate: float
            template: str
            shuffle: bool = True
            seed: int | None = Field(default=None)
            epochs: int = Field(alias="steps")
            warmup: Annotated[int, Field(default=0)]

            @model_validator(mode="after")
            def check(self):
                return self

        class MasterConfig(BaseModel, extra="allow"):
            sft: Sft
            policy: Policy
    """,
    "nemo_rl/models/policy/lm_policy.py": "class Policy: ...",
}
NO_RATE = {BASE: TREE[BASE].replace("rate: 1e-4", "")}


@pytest.fixture
def check(specgen, tmp_path):
    def run(overrides="", files=None, path=RECIPE):
        write_tree(tmp_path, TREE | (files or {}))
        report = specgen(tmp_path, "validate", path, "--format=json", "--", *overrides.split()).json
        return [each for each in report["diagnostics"] if each["rule"] == "nemo-rl-field"]

    return run


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("~policy.precision", "policy.precision is missing, but NeMo-RL's Policy requires it"),
        ("policy.precision=low", "policy.precision is low, but NeMo-RL needs half or full"),
        ("sft.steps=1.5", "sft.steps is 1.5, but NeMo-RL needs a whole number"),
        ("sft.rate=null", "sft.rate is null, but NeMo-RL needs a number"),
        ("sft.template=7", "sft.template is 7, but NeMo-RL needs a text"),
        ("+sft.shuffle=maybe", "sft.shuffle is maybe, but NeMo-RL needs true or false"),
        ("+sft.seed=None", "sft.seed is None, but NeMo-RL needs a whole number or null"),
        ("+policy.frozen=head", "policy.frozen is head, but NeMo-RL needs a list"),
        (
            "policy.adapter.enabled=true",
            "policy.adapter.rank is missing, but NeMo-RL's Adapter requires it",
        ),
    ],
)
def test_pydantic_refuses(check, overrides, message):
    assert [(each["severity"], each["message"]) for each in check(overrides)] == [
        ("error", message)
    ]


@pytest.mark.parametrize(
    "overrides",
    [
        "",
        "sft.steps=1e3 sft.rate='2' sft.template='7' +sft.shuffle=off +policy.frozen=[head]",
        "sft.steps=${oc.env:STEPS} sft.rate=${sft.steps} +sft.seed=null",
        "policy.adapter={enabled:true,rank:8}",
    ],
)
def test_pydantic_accepts(check, overrides):
    assert check(overrides) == []


def test_a_missing_key_is_reported_in_the_parent_that_has_the_section(check):
    [found] = check(files=NO_RATE)
    assert (found["severity"], found["path"]) == ("error", BASE)


def test_the_driver_may_add_a_missing_key(check):
    assert check(files={**NO_RATE, DRIVER: TREE[DRIVER].replace('"$@"', "+sft.rate=1")}) == []


def test_a_recipe_without_a_driver_gets_a_warning(check):
    assert [each["severity"] for each in check(files=NO_RATE, path=BASE)] == ["warning"]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (ENTRY, "config = MasterConfig(", "add_defaults(config); config = MasterConfig("),
        (ENTRY, "print(overrides)", "overrides.append('+sft.rate=1')"),
        (ENTRY, "config = MasterConfig(**config)", "train(config)"),
        (CLASSES, 'mode="after"', 'mode="before"'),
        (CLASSES, 'Sft(BaseModel, extra="allow")', "Sft(BaseModel, alias_generator=str.upper)"),
        (CLASSES, 'MasterConfig(BaseModel, extra="allow")', "MasterConfig(TypedDict)"),
    ],
)
def test_nothing_is_reported_where_the_key_may_not_be_needed(check, path, old, new):
    assert check(files=NO_RATE)
    assert check(files={**NO_RATE, path: TREE[path].replace(old, new)}) == []


def test_null_is_a_blank_to_fill_in_only_without_a_driver(check):
    blank = {BASE: TREE[BASE].replace("1e-4", "null")}
    assert check(files=blank) and not check(files=blank, path=BASE)
