PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint reproduce-tables bench

demo: $(VENV)/.core
	$(BIN)/coilbench reproduce demo output_dir=outputs/demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reproduce-tables: $(VENV)/.core
	$(BIN)/coilbench reproduce output_dir=results

# ONLY="search whole_run" picks benchmarks by name; see scripts/bench.py.
bench: $(VENV)/.dev $(VENV)/.dinov2
	$(BIN)/python scripts/bench.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.dinov2: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.core
