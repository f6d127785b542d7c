PYTHON ?= python3
VENV ?= .venv
NEWEST_PYTHON ?= python3.13
BIN := $(VENV)/bin

.PHONY: demo test test-lowest test-newest lint reproduce-tables stale results bench

demo: $(VENV)/.core
	$(BIN)/coilbench reproduce demo output_dir=outputs/demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# The tests with every dependency at its lower bound in pyproject.toml, which needs Python 3.11.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	sed -n 's/^    "\([a-z0-9.-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml >.venv-lowest/pins.txt
	PIP_CONSTRAINT=.venv-lowest/pins.txt $(MAKE) test VENV=.venv-lowest

test-newest:
	$(NEWEST_PYTHON) -m venv --clear .venv-newest
	$(MAKE) test VENV=.venv-newest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reproduce-tables: $(VENV)/.core
	$(BIN)/coilbench reproduce output_dir=results

# Lists the tables and benchmarks of results/ whose code has changed since they were run.
stale: $(VENV)/.dev
	$(BIN)/python scripts/stale.py

# Reruns the stale ones. ONLY="parts search" picks among them.
results: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python scripts/stale.py --rerun $(ONLY)

# ONLY="search whole_run" picks benchmarks by name; see scripts/bench.py.
bench: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python scripts/bench.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.core
