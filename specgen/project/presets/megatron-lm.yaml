# In force in a Megatron-LM checkout. A specgen.yaml there overrides it key by key.
marked_by: # only presets have this key
  - tests/test_utils/recipes
  - tests/functional_tests/jet_recipes # an older checkout: these recipes are read only where a command names them
recipes:
  - tests/test_utils/recipes/**/*.yaml
  - tests/test_utils/recipes/**/*.yml
  - tests/test_utils/local_recipes/**/*.yaml
  - tests/test_utils/local_recipes/**/*.yml
model_config: tests/functional_tests/test_cases/{model}/{test_case}/model_config.yaml
golden: tests/functional_tests/test_cases/{model}/{test_case}/golden_values_{environment}_{platforms}.json
image_file:
  - docker/.ngc_version.{environment}
  - docker/Dockerfile.ci.{environment}
  - Dockerfile.ci.{environment}
driver: megatron-lm
container_only: true
scopes:
  known:
    [mr, mr-slim, mr-github, mr-github-slim, nightly, weekly, L0-smoke, unit-tests, cleanup, release, pre-release]
  disabled: ["*-broken", "*-disabled", "*-flaky", broken, disabled, flaky, deprecated]
  on_request: [cleanup] # These jobs delete folders on the cluster.
  aliases: {L0: mr-github-slim, L1: mr-github, L2: nightly, L3: weekly}
platforms: [dgx_a100, dgx_h100, dgx_gb200]
environments: [dev, lts]
cadences: [pr, nightly, mergegroup, weekly]

groups:
  # Tier L1 of .github/workflows/cicd-main.yml. Its other labels change the image or start
  # another repository's tests, and pick no job.
  Run functional tests:
    select: {scope: mr-github, environment: dev}
  unit-tests:
    select: {model: unit-tests}
    paths:
      - /tests/unit_tests/**
      # Functional tests import these two.
      - "!/tests/unit_tests/__init__.py"
      - "!/tests/unit_tests/test_utilities.py"
  config-unit-tests:
    # This unit test reads every functional test's config. The second bucket takes what no other has.
    select:
      test_case: [tests/unit_tests/test_model_configs.py, "tests/unit_tests/**/*.py"]
    paths: ["/tests/functional_tests/test_cases/**/model_config.yaml"]
labels:
  Run tests: [Run functional tests]

# What .github/workflows/cicd-main.yml runs. The first tier that applies counts. Its jobs get 60
# minutes there, which is 2,700 seconds and the 15 of `ci.spare_minutes`.
tiers:
  - name: merge queue
    events: merge_group
    jobs:
      - {select: {scope: L1, environment: dev, cadence: mergegroup}, time_limit: 2700}
      - &unit-tests {select: {scope: unit-tests, environment: dev, tag: latest}, time_limit: 2700}
  - name: L1 lightweight
    labels: Run tests
    everything: true
    jobs:
      - {select: {scope: L1, environment: dev}, time_limit: 2700, run_options: [--lightweight]}
      - *unit-tests
  - name: L1
    labels: Run functional tests
    everything: true
    jobs:
      - {select: {scope: L1, environment: dev}, time_limit: 2700, run_options: &five [--set=n_repeat=5]}
      - *unit-tests
  - name: L0
    events: pull_request
    jobs:
      - {select: {scope: L0, environment: dev, cadence: pr}, time_limit: 2700, run_options: *five}
      - *unit-tests
  - name: L1 nightly
    jobs:
      - {select: {scope: L1, environment: dev, cadence: nightly}, time_limit: 2700, run_options: *five}
      - *unit-tests

ignore_paths:
  - docs/**
  - "*.md"
  - "*.rst"
  - /.agents
  - /.claude
  - /.cursorrules
  - /.github/CODEOWNERS
  - /.github/ISSUE_TEMPLATE
  - /.github/copy-pr-bot.yaml
  - /.github/oncall_schedule.json
  - /.github/scripts
  - /.github/workflows/*
  # These build the image and start the tests.
  - "!/.github/workflows/cicd-main.yml"
  - "!/.github/workflows/_*"
  - "!/.github/workflows/specgen*"
  - /.pre-commit-config.yaml
  - /.pylintrc
  - /CODEOWNERS
  - /LICENSE
  - /codecov.yml
  - /greptile.json
  - /images
  - /skills
  - /tests/test_utils/test_*.py
  - /tests/test_utils/python_scripts/test_*.py
