"""`init` for suites that are not Megatron's."""

from tests.support import write_tree


def test_any_trainer_from_init_to_a_golden(specgen, tmp_path):
    for words in ("init --framework other", "validate --strict", "run --out results"):
        assert specgen(tmp_path, *words.split()).status == 0
    config = tmp_path / "test_cases/toy/toy_small/model_config.yaml"
    config.write_text(config.read_text().replace("METRICS: []", "METRICS: [loss]"))
    assert specgen(tmp_path, "golden", "update", "--results=results", "--yes").status == 0
    result = specgen(tmp_path, "run", "--out=again")
    assert "1 metric within tolerance, 1 check within bounds" in result.stdout


def test_verls_rules_apply_to_its_starter(specgen, tmp_path):
    for words in ("init --framework verl", "validate --strict", "render --out scripts"):
        assert specgen(tmp_path, *words.split()).status == 0
    script = next((tmp_path / "scripts").rglob("*.sh")).read_text()
    assert "data.train_batch_size=256" in script
    config = tmp_path / "test_cases/grpo/qwen_gsm8k/model_config.yaml"
    config.write_text(config.read_text().replace("train_batch_size: 256", "train_batch_size: 16"))
    assert specgen(tmp_path, "validate").status == 1


def test_a_megatron_checkout_gets_no_second_suite(specgen, tmp_path):
    write_tree(tmp_path, {"tests/test_utils/recipes/a.yaml": "spec: {}"})
    assert specgen(tmp_path, "init", "--framework=verl").status == 2
    assert not (tmp_path / "specgen.yaml").exists()
