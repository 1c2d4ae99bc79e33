PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet
# Each is the release that was checked there. The CPU build is a twentieth of the size.
GPU_TORCH := torch==2.11.0
CPU_TORCH := torch==2.13.0
CPU_INDEX := https://download.pytorch.org/whl/cpu

.PHONY: run test test-gpu smoke lint install clean

run: $(VENV)/runnable
	$(BIN)/gnnscale $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

test-gpu: install
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'no GPU found'"
	$(BIN)/python benchmarks/gpu.py tests

smoke: install
	$(BIN)/python tests/smoke.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

$(VENV)/runnable: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	if nvidia-smi >/dev/null 2>&1; then $(PIP) $(GPU_TORCH); \
	else $(PIP) --no-deps --no-index $(CPU_TORCH) 2>/dev/null \
		|| $(PIP) --no-deps --index-url $(CPU_INDEX) $(CPU_TORCH); fi
	$(PIP) --editable .
	touch $@

$(VENV)/installed: $(VENV)/runnable
	$(PIP) --editable ".[test,lint]"
	touch $@

clean:
	rm -rf $(VENV) build dist *.egg-info
