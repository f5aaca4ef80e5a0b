PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test lint docs benchmark

demo: install ## List the example suite's merge-request jobs, check it, and run the ones that need no GPU
	$(BIN)/specgen expand --scope mr
	$(BIN)/specgen validate
	$(BIN)/specgen run --model tiny --out results

install: .venv/.installed

test: .venv/.installed-test
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install ## Regenerate the references
	$(BIN)/python tools/write_references.py

benchmark: install
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@ .venv/.installed
