PYTHON ?= python3
VENV ?= .venv
NEWEST_PYTHON ?= python3.13
SOURCE ?= facebook/dinov2-small
SEED ?= 0
BIN := $(VENV)/bin

.PHONY: demo test test-lowest test-newest lint reproduce-tables stale results bench head scorer

demo: $(VENV)/.core
	$(BIN)/coilbench reproduce demo output_dir=outputs/demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# The tests with every dependency at its lower bound in pyproject.toml, which needs Python 3.11.
# Its Numba gets a cache of its own, as it cannot read the loops that a newer one has compiled.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	sed -n 's/^    "\([a-z0-9.-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml >.venv-lowest/pins.txt
	PIP_CONSTRAINT=.venv-lowest/pins.txt NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/numba \
		$(MAKE) test VENV=.venv-lowest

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

# ONLY="search whole_run" picks benchmarks by name, and --print among them records nothing; see scripts/bench.py.
bench: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python scripts/bench.py $(ONLY)

# Trains the heads of holistic_dino, and resumes if it was interrupted. SOURCE names the backbone.
head: $(VENV)/.train
	$(BIN)/python scripts/train_head.py --source "$(SOURCE)" --seed $(SEED)

# Fits the scorer that goes with those heads, on the collections of real photos.
scorer: $(VENV)/.core
	$(BIN)/python scripts/fit_scorer.py --source "$(SOURCE)"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.train: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.core
