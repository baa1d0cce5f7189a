PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, each of the tests' many interpreters would compile torch and Prefect again.
unexport PYTHONDONTWRITEBYTECODE
OLDEST_DRIVER := 580

.PHONY: run test lint install

run: install
	$(BIN)/nightbench run $(ARGS)

test: install
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

install: .venv/.installed

.venv/.installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	@driver=$$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -Eo -m 1 '^[0-9]+'); \
	test "$${driver:-$(OLDEST_DRIVER)}" -ge $(OLDEST_DRIVER) || { \
		echo "The locked torch is built for CUDA 13, which needs NVIDIA's driver $(OLDEST_DRIVER) or later. This one is $$driver."; \
		echo "Update it, or see 'An older driver' in docs/operations.md."; exit 1; } >&2
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --requirement requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	touch $@
