PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The major version of CUDA that the NVIDIA driver supports; empty without a GPU.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version *: *\([0-9]*\).*/\1/p')
ifeq ($(CUDA),)
# No kernel will run, so one architecture is enough to test what calls them, and it need not be
# optimised. That takes half the time, but makes the kernels a hundred times slower, so these
# settings must reach nothing but .venv's build. An nvcc of your own may be too old for the flag.
CUDAARCHS ?= 80-real
QUICK_BUILD := CUDAARCHS='$(CUDAARCHS)' SKBUILD_CMAKE_BUILD_TYPE=None \
  CUDAFLAGS='$(CUDAFLAGS) $(if $(CUDACXX),,--Ofast-compile=max)'
EXTRAS := test,lint,docs
else
EXTRAS := test,lint,docs,$(if $(filter 12,$(CUDA)),cuda12,cuda13)
endif
# A build that was made without a GPU is made again once there is one.
INSTALLED := $(VENV)/installed$(CUDA)
NO_KERNELS := $(VENV)/installed-without-kernels
NATIVE_SOURCES := $(shell find csrc cmake -type f) CMakeLists.txt pyproject.toml
CXX_SOURCES := $(shell find csrc tests/native -type f)

.PHONY: demo test lint format benchmark sweep docs wheel

# Without a GPU the demo needs no kernels, and does not wait for them.
demo: $(if $(CUDA)$(wildcard $(INSTALLED)),$(INSTALLED),$(NO_KERNELS))
	$(BIN)/python examples/demo.py

test: $(INSTALLED)
	$(BIN)/python -m pytest -n auto --maxprocesses 8 $(ARGS)

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

sweep: $(INSTALLED)
	$(BIN)/python -m benchmarks.sweep $(ARGS)

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

wheel:
	scripts/build-wheel

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: $(INSTALLED)
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_SOURCES)

$(NO_KERNELS): QUICK_BUILD := JAX_GPUOPS_NO_CUDA=1
$(NO_KERNELS): EXTRAS := test
$(INSTALLED) $(NO_KERNELS): $(NATIVE_SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(QUICK_BUILD) $(BIN)/python -m pip install --editable '.[$(EXTRAS)]'
	rm -f $(VENV)/installed*
	touch $@
