PYTHON ?= python3
CORPUS ?= $(DSI_DATA_DIR)/nq-oracle
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

# Most installed modules are never imported, so Python compiles and keeps just those that are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench constraints

demo: .venv/installed
	$(BIN)/dsi demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest --numprocesses 2 --dist worksteal

bench: .venv/installed-dev
	$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks.speed "$(CORPUS)"

# Needs uv. Keeps the pins that still hold. PyTorch's CUDA libraries are left for it to pin.
constraints:
	uv pip compile setup.py --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt
	sed -i.old -E '/^(nvidia-|cuda-|triton)/d' constraints.txt && rm constraints.txt.old

.venv/installed: setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Python 3.11 or newer is needed. Name one, as in: make demo PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) '.[dev,peer,ir-datasets,datasets,pyterrier]'
	touch $@
