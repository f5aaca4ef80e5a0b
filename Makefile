PYTHON ?= python3
BIN := .venv/bin
LOWEST := .tools/lowest
# The last releases that work with the lowest click and protobuf.
LOWEST_TEST_PINS := check-jsonschema==0.38.0 tensorboard==2.20.0
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo install test coverage test-lowest lint docs constraints benchmark

demo: install ## List the example suite's merge-request jobs, check it, and run the ones that need no GPU
	$(BIN)/specgen expand --scope mr
	$(BIN)/specgen validate
	$(BIN)/specgen run --model tiny --out results

install: .venv/.installed

test: .venv/.installed-test
	$(BIN)/pytest -n auto --dist loadfile

coverage: .venv/.installed-test ## The tests, with branch coverage of what runs in their own process
	$(BIN)/pytest -n auto --dist loadfile --cov

test-lowest: $(LOWEST)/.installed ## The tests, or only TESTS, with each dependency at its lower bound
	$(LOWEST)/bin/pytest -n auto --dist loadfile $(TESTS)

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install ## Regenerate the references
	$(BIN)/python tools/write_references.py

constraints: ## Pin what pyproject.toml adds, with uv. UPGRADE=--upgrade also moves the other pins.
	uv pip compile --quiet --universal --python-version 3.10 --all-extras --no-annotate $(UPGRADE) \
		--custom-compile-command 'make constraints' --output-file constraints.txt pyproject.toml

benchmark: install
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@ .venv/.installed

# The imports come before the test packages, which could supply what a dependency forgot to declare.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE '/^dependencies/,/^]/s/ *"(.*)>=(.*)",/\1==\2/p' pyproject.toml >$(LOWEST)/pins.txt
	printf '%s\n' $(LOWEST_TEST_PINS) >>$(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/pins.txt --editable .
	$(LOWEST)/bin/python -c 'import click, deepdiff, google.protobuf.message, google_crc32c, jinja2'
	$(LOWEST)/bin/python -c 'import jsonschema, jsonschema_rs, orjson, pathspec, rich.progress, yaml'
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/pins.txt --editable '.[test]'
	touch $@
