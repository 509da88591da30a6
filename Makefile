PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e

.PHONY: run test lint floors docs bench gpu

# Options go to train.py: make run ARGS="data.path=my_sst.nc"
run: .venv/installed
	$(BIN)/python train.py $(ARGS)
	$(BIN)/python evaluate.py

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A smoke test at the dependencies' lowest versions, in an environment of its own.
floors:
	PYTHON=$(PYTHON) bash .ci/floors

# Also runs the notebooks. Any warning fails the build. Open build/html/index.html.
docs: .venv/installed-dev
	rm -rf build docs/site/generated
	$(BIN)/sphinx-build -M html . build --conf-dir docs/site --fail-on-warning --quiet

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

gpu: .venv/installed-dev
	$(BIN)/python -c "import torch; torch.cuda.init()"
	$(BIN)/pytest -q -m gpu
	$(BIN)/python -m benchmarks --gpu

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
