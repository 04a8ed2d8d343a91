PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench interop

run: .venv/installed
	$(BIN)/skillpack $(if $(SOURCE),'$(SOURCE)')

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

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
