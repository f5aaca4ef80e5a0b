name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  all:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    container:
      image: python:3.11-bookworm
      # The Slurm tests make network namespaces, and stop processes that an init must collect.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: chown -R root . # git refuses a checkout that another user owns
      - run: .ci/run
      - run: make coverage
      - name: Report branch coverage
        run: .venv/bin/coverage report --format markdown >>"$GITHUB_STEP_SUMMARY"

  versions:
    name: ${{ matrix.target }} on Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.10", target: test-lowest}
          - {python: "3.13", target: test}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}
