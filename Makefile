PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench api

demo: .venv/.core
	$(BIN)/jaxtests run configs/quickstart.toml --out results/quickstart --overwrite

test: .venv/.test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m experiments.benchmarks

api: .venv/.core
	$(BIN)/python docs/api/build.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Each stamp file marks one set of dependencies as installed.
.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.test .venv/.lint .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
