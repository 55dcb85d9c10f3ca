PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The major version of CUDA that the NVIDIA driver supports; empty without a GPU.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version *: *\([0-9]*\).*/\1/p')
ifeq ($(CUDA),)
# No kernel will run, so one architecture is enough to test what calls them.
CUDAARCHS ?= 80-real
export CUDAARCHS
EXTRAS := test,lint,docs
else
EXTRAS := test,lint,docs,$(if $(filter 12,$(CUDA)),cuda12,cuda13)
endif
NATIVE_SOURCES := $(shell find csrc cmake -type f) CMakeLists.txt pyproject.toml
CXX_SOURCES := $(shell find csrc tests/native -type f)

.PHONY: demo test lint format benchmark sweep docs wheel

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

wheel:
	scripts/build-wheel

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
