PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
IS_NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))

.PHONY: demo test test-fast test-guests test-lowest lint venv

demo: .venv/installed
	@$(BIN)/ctview demo

# Three workers for two cores, because many tests wait for a terminal or a process.
test: .venv/installed-test
	$(BIN)/pytest -q -n 3 --dist worksteal

# No compilers, sampled processes or terminals.
test-fast: .venv/installed-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not real_tools"

# A few tests on Debian 12's own kernel, in emulated x86-64 and AArch64 guests.
test-guests: | venv
	$(BIN)/python -m tests.guests

# A part of the tests, with each dependency at the oldest version that pyproject.toml allows.
test-lowest: | venv
	$(BIN)/python -m venv $(LOWEST)
	sed -n 's/^    "\(.*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > $(LOWEST)/floors.txt
	$(LOWEST)/bin/python -m pip install -q -c $(LOWEST)/floors.txt -e '.[test]'
	$(LOWEST)/bin/pytest -q -n 2 tests/model tests/source/test_demangle.py tests/source/test_text.py \
		tests/cli/test_habits.py tests/cli/test_report.py tests/cli/test_other_pythons.py \
		tests/tui/test_browsing.py tests/tui/test_terminal.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Also replaces one that is too old or was left half made.
venv:
	@$(BIN)/python -c 'import pip; $(IS_NEW_ENOUGH)' 2>/dev/null && exit; \
	$(PYTHON) -c '$(IS_NEW_ENOUGH)' || { \
		echo "ctview needs Python 3.11 or newer; found $$($(PYTHON) --version 2>&1)."; \
		echo "Name a newer one:     make $(MAKECMDGOALS) PYTHON=python3.13"; \
		echo "or let uv fetch one:  uv tool install --python 3.13 . && ctview demo"; \
		exit 1; } >&2; \
	rm -rf $(BIN) .venv/installed* && $(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | venv
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/installed-test: pyproject.toml | venv
	$(BIN)/python -m pip install -q -e '.[test]'
	@touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | venv
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@ .venv/installed .venv/installed-test
