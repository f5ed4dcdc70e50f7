PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench lock

demo: $(INSTALLED)
	$(BIN)/lymph-tf demo demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -q -rs

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PATCHES=FOLDER builds the slides from real JPEG patches in place of synthetic ones.
bench: $(INSTALLED) .venv-peer/installed
	$(BIN)/python evaluate/speed/beside_peer.py bench --peer .venv-peer/bin/python $(PATCHES:%=--patches %)
	$(BIN)/python evaluate/speed/input_pipeline.py $(PATCHES:%=--patches %)

# One set of versions for every platform, with no URLs, so that any package index can serve it.
COMPILE := $(BIN)/uv pip compile -q setup.cfg --universal --python-version 3.11 --no-header --no-annotate
lock: $(INSTALLED)
	$(COMPILE) --extra dev --extra dask --extra stardist -o requirements.lock
	$(COMPILE) --extra gpu --extra dask --extra stardist -c requirements.lock -o requirements-gpu.lock

$(INSTALLED): requirements.lock setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-deps -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	touch $@

.venv-peer/installed:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install -q torch torchvision timm lazyslide "pandas<3"
	touch $@
