import re
from itertools import product
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.core.diagnostics import Diagnostic, Span
from specgen.core.values import Setting, World
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.arguments import (
    CHUNKS,
    CP,
    EP,
    ETP,
    FIRST,
    GBS,
    LAST,
    LAYERS_PER_CHUNK,
    MBS,
    PP,
    TP,
)
from specgen.frameworks.megatron.check import check_launch
from specgen.frameworks.megatron.layout import fitting_layouts
from specgen.frameworks.megatron.rule_dsl import FAMILIES
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.project.project import open_project
from tests.projects import CONFIG, RECIPE, project

CONTEXT = Context(open_project(Path(__file__).parent)._replace(found=False))
FLAGS = {
    "TP": TP,
    "PP": PP,
    "CP": CP,
    "EP": EP,
    "ETP": ETP,
    "global batch": GBS,
    "micro batch": MBS,
    "virtual stages": CHUNKS,
    "layers per virtual stage": LAYERS_PER_CHUNK,
    "first stage": FIRST,
    "last stage": LAST,
}
sizes = st.sampled_from([1, 1, 2, 2, 3, 4, 8])
arguments = st.fixed_dictionaries(
    {
        TP: sizes,
        PP: sizes,
        MBS: sizes,
        GBS: st.sampled_from([8, 24, 64, 100]),
        "--num-layers": st.sampled_from([8, 12, 30, 61]),
        "--num-attention-heads": st.sampled_from([12, 16]),
        "--num-experts": st.sampled_from([8, 12]),
    },
    optional={CP: sizes, EP: sizes, ETP: sizes, CHUNKS: st.sampled_from([2, 3])},
)


def launch(args, nodes):
    place = Span("config")
    values = {"--hidden-size": 768, "--seq-length": 1536, "--max-position-embeddings": 1536, **args}
    words = {
        flag: Setting((str(value),), Span("config", line))
        for line, (flag, value) in enumerate(values.items(), 2)
    }
    words |= dict.fromkeys(("--sequence-parallel", "--disable-bias-linear"), Setting((), place))
    env = {"CUDA_DEVICE_MAX_CONNECTIONS": Setting(("1",), place)}
    return MegatronLaunch(place, World(nodes * 8, "", None, 8), words, env)


def layout_errors(args, nodes, release):
    found = check_launch(launch(args, nodes), CONTEXT, release)
    return [
        d
        for d in found
        if isinstance(d, Diagnostic) and d.severity == "error" and FAMILIES[d.rule].layout
    ]


@settings(max_examples=200)
@given(arguments, st.integers(1, 4), st.sampled_from([9, 12, 15, 20]))
def test_every_repair_in_a_hint_passes_the_layout_rules(args, nodes, release):
    for error in layout_errors(args, nodes, release):
        offer = re.match(r"fits with ([^;]*)", error.hint or "")
        for repair in offer[1].split(", or ") if offer else ():
            if more_nodes := re.fullmatch(r"(\d+) nodes?", repair):
                assert layout_errors(args, int(more_nodes[1]), release) == []
                continue
            changes = (change.rsplit(" ", 1) for change in repair.split(" and "))
            repaired = args | {FLAGS[name]: int(value) for name, value in changes}
            assert layout_errors(repaired, nodes, release) == []


def test_suggestions_are_exactly_the_layouts_without_an_error():
    args = {MBS: 1, GBS: 16, "--num-layers": 6, "--num-attention-heads": 12, "--num-experts": 4}
    suggested = {role[2:7] for role in fitting_layouts(launch(args, 1), CONTEXT).layouts}
    every = product([1, 2, 4, 8], repeat=5)
    valid = {
        grid
        for grid in every
        if grid[0] * grid[1] * grid[2] <= 8
        and not layout_errors(args | dict(zip((TP, PP, CP, EP, ETP), grid, strict=True)), 1, 20)
    }
    assert suggested == valid
    assert len(valid) > 20


def test_a_config_is_laid_out_on_its_jobs_gpus(specgen, tmp_path):
    result = specgen(project(tmp_path), "layout", CONFIG, "--format", "json")
    [only] = result.json["launches"]
    assert len(only["roles"][0].pop("memory")["stages"]) == 2
    assert only["roles"] == [
        {
            "role": "training",
            "world": 16,
            "tp": 2,
            "pp": 2,
            "cp": 1,
            "ep": 4,
            "etp": 2,
            "dp": 4,
            "edp": 1,
            "details": [
                {"label": "layers per stage", "text": "4"},
                {"label": "experts", "text": "6 per rank"},
                {"label": "microbatches", "text": "8 per step"},
                {"label": "pipeline bubble", "text": "11.1%"},
            ],
        }
    ]


def test_uneven_and_interleaved_stages(specgen, tmp_path):
    edit = (
        CONFIG,
        "  --num-layers: 8\n",
        f"  --num-layers: 12\n  {FIRST}: 2\n  {LAST}: 2\n  {CHUNKS}: 2\n",
    )
    text = specgen(project(tmp_path, edit), "layout", CONFIG, "--pp", 4, "--ep", 2).stdout
    assert "layers per stage: 2, 4 (x2), 2" in text
    assert "pipeline bubble:  8.6%" in text  # 1.5 / (16 + 1.5)


def test_bare_sizes_without_a_world_leave_dp_unknown(specgen, tmp_path):
    result = specgen(tmp_path, "layout", "--tp", 2, "--format", "json")
    role = result.json["launches"][0]["roles"][0]
    assert (result.status, role["tp"], role["world"], role["dp"]) == (0, 2, None, None)
    assert specgen(tmp_path, "layout", "--tp", 2, "--suggest").status == 2


def test_a_search_that_stops_at_its_limit_says_so(specgen, tmp_path, monkeypatch):
    options = ("layout", "--nodes", 2, "--experts", 8, "--suggest", "--format", "json")
    assert specgen(tmp_path, *options).json["complete"] is True
    monkeypatch.setattr("specgen.core.limits.LAYOUTS_SEARCHED", 10)
    result = specgen(tmp_path, *options)
    assert (result.json["complete"], len(result.json["suggestions"])) == (False, 10)
    assert "stopped at its limit" in result.stderr


def test_a_size_that_the_release_lacks_is_not_passed_over(specgen, tmp_path):
    result = specgen(tmp_path, "layout", "--nodes", 1, "--etp", 1, "--megatron", "0.9")
    assert "0.9 has no flag --expert-tensor-parallel-size" in result.stderr


def test_another_size_keeps_the_jobs_own_arguments(specgen, tmp_path):
    sweep = (RECIPE, "scope: [mr, nightly]", "args: {--pipeline-model-parallel-size: 1}")
    result = specgen(project(tmp_path, sweep), "layout", CONFIG, "--nodes=4", "--format=json")
    (role,) = result.json["launches"][0]["roles"]
    assert (role["world"], role["pp"]) == (32, 1)
    checked = specgen(tmp_path, "validate", CONFIG, "--nodes=3", "--format=json").json
    assert any("its jobs give its size" in each["reason"] for each in checked["unchecked"])
