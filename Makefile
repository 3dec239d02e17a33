PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-fast lint

demo: .venv/installed
	@$(BIN)/ctview demo

# Three workers for two cores, because many tests wait for a terminal or a process.
test: .venv/installed-test
	$(BIN)/pytest -q -n 3 --dist worksteal

# No compilers, sampled processes or terminals.
test-fast: .venv/installed-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not real_tools"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[test]'
	@touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@ .venv/installed .venv/installed-test
