PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench interop agents

run: .venv/installed
	@$(BIN)/skillpack $(if $(value SOURCE),'$(subst ','\'',$(value SOURCE))')

test: .venv/installed-dev
	$(BIN)/pytest -n 3

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

interop: .venv/installed-dev
	$(BIN)/python -m tests.interop $(ARGS)

agents: .venv/installed-dev
	$(BIN)/python -m tests.interop.agents $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'skillpack needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12' >&2; exit 1; }
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
