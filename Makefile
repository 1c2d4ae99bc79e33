PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet
# Without a GPU, take torch's CPU build: it is a twentieth of the size.
CPU_TORCH := torch==2.13.0
CPU_INDEX := https://download.pytorch.org/whl/cpu

.PHONY: run test test-gpu smoke lint install clean

run: install
	$(BIN)/gnnscale $(ARGS)

test: install
	$(BIN)/pytest $(ARGS)

test-gpu: install
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'no GPU found'"
	$(BIN)/pytest -m gpu $(ARGS)

smoke: install
	$(BIN)/python tests/smoke.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	nvidia-smi >/dev/null 2>&1 \
		|| $(PIP) --no-deps --no-index $(CPU_TORCH) 2>/dev/null \
		|| $(PIP) --no-deps --index-url $(CPU_INDEX) $(CPU_TORCH)
	$(PIP) --editable ".[test,lint]"
	touch $@

clean:
	rm -rf $(VENV) build dist *.egg-info
