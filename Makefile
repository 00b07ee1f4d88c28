# Each target sets up what it needs in .venv. Use another interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

demo: .venv/core
	$(BIN)/fewsense demo -o demo

test: .venv/dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/benchmarks
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/dev .venv/benchmarks: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$(@F)]"
	touch $@
