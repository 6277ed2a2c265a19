PYTHON ?= python3
CORPUS ?= $(DSI_DATA_DIR)/nq-oracle
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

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
	$(UV) --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed.peers t5 "$(CORPUS)"

# Needs uv. Keeps the pins that still hold. PyTorch's CUDA libraries are left for it to pin.
constraints:
	uv pip compile setup.py --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt
	sed -i.old -E '/^(nvidia-|cuda-|triton)/d' constraints.txt && rm constraints.txt.old

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Python 3.11 or newer is needed. Name one, as in: make demo PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: .venv/pyvenv.cfg setup.py constraints.txt
	$(PIP) --editable '.[documents,serve]'
	touch $@

# uv saves minutes. PyTorch comes through pip, whose settings may name a build without CUDA.
.venv/installed-dev: .venv/pyvenv.cfg setup.py constraints.txt
	$(PIP) uv torch
	$(UV) --editable '.[dev,peer,ir-datasets,datasets,pyterrier,documents,serve,mcp]'
	touch .venv/installed $@
