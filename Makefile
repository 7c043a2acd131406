PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find numerics runtime plant agents study -type f -not -path '*/__pycache__/*' | sort)
# A strict editable install links file by file, so it is repeated when the list of files changes.
LINKED := .venv/linked-$(firstword $(shell echo $(SOURCES) | cksum))
OLDEST_RAY := 2.55.0
RAY_TESTS ?= tests/runtime tests/deploy
# Modules are compiled when they are first imported, and that must not be repeated in every actor.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo docs kernels test test-all test-oldest-ray lint

setup: $(LINKED)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --requirements pyproject.toml --extra dev
	touch $@

$(LINKED): .venv/installed
	rm -rf .venv/linked-* build coseed.egg-info
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable . --config-settings editable_mode=strict
	touch $@

demo: setup
	$(BIN)/coseed run ts-marl

docs: setup
	$(BIN)/python docs/write_reference.py

# Compiled once here, or else each of the tests' processes would do it.
kernels: setup
	$(BIN)/python -c 'import coseed; coseed.run("uav", engine="local", set={"horizon": 2})'

test: kernels
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m "not slow"

test-all: kernels
	$(BIN)/pytest --numprocesses 3 --dist loadfile

.venv/ray-$(OLDEST_RAY): | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --no-deps --target $@ ray==$(OLDEST_RAY)

# The same environment, with the oldest supported Ray in front of the installed one.
test-oldest-ray: setup .venv/ray-$(OLDEST_RAY)
	PYTHONPATH=$(CURDIR)/.venv/ray-$(OLDEST_RAY) $(BIN)/pytest --numprocesses 2 --dist loadfile $(RAY_TESTS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p coseed
	$(BIN)/lint-imports
