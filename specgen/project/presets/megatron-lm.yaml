# In force in a Megatron-LM checkout. A specgen.yaml there overrides it key by key.
recipes:
  - tests/test_utils/recipes/**/*.yaml
  - tests/test_utils/recipes/**/*.yml
  - tests/test_utils/local_recipes/**/*.yaml
  - tests/test_utils/local_recipes/**/*.yml
model_config: tests/functional_tests/test_cases/{model}/{test_case}/model_config.yaml
golden: tests/functional_tests/test_cases/{model}/{test_case}/golden_values_{environment}_{platforms}.json
driver: megatron-lm
container_only: true
scopes:
  known:
    [mr, mr-slim, mr-github, mr-github-slim, nightly, weekly, L0-smoke, unit-tests, cleanup, release, pre-release]
  disabled: ["*-broken", "*-disabled", "*-flaky", broken, disabled, flaky, deprecated]
  aliases: {L0: mr-github-slim, L1: mr-github, L2: nightly, L3: weekly}
platforms: [dgx_a100, dgx_h100, dgx_gb200]
environments: [dev, lts]
ignore_paths: ["docs/**", "*.md", "*.rst"]
cadences: [pr, nightly, mergegroup, weekly]
