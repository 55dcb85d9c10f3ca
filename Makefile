PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# JAX's CUDA plug-in is installed where there is an NVIDIA driver.
EXTRAS := test,lint,docs$(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda13)
NATIVE_SOURCES := $(shell find csrc cmake -type f) CMakeLists.txt pyproject.toml
CXX_SOURCES := $(shell find csrc tests/native -type f)

.PHONY: demo test lint format benchmark sweep docs

demo: $(VENV)/installed
	$(BIN)/python examples/demo.py

test: $(VENV)/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 8 $(ARGS)

benchmark: $(VENV)/installed
	$(BIN)/python -m benchmarks $(ARGS)

sweep: $(VENV)/installed
	$(BIN)/python -m benchmarks.sweep $(ARGS)

docs: $(VENV)/installed
	$(BIN)/mkdocs build --strict

lint: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: $(VENV)/installed
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_SOURCES)

$(VENV)/installed: $(NATIVE_SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable '.[$(EXTRAS)]'
	touch $@
