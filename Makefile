PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench lock image-demo image-gpu image-base

demo: $(INSTALLED)
	$(BIN)/lymph-tf demo demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -q -rs

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Prints the table of speed goals. Repeating it resumes it; ROWS="quick embed" measures those again.
# PATCHES=FOLDER builds the slides from real JPEG patches in place of synthetic ones, SHEET=FILE
# measures sampling on a real cohort too, and SCALE=0.01 is a trial on smaller inputs.
BENCH ?= bench
PEER ?= .venv-peer
RELEASE := b058963
bench: $(INSTALLED) $(PEER)/installed $(BENCH)/$(RELEASE)
	$(BIN)/python evaluate/speed/goals.py $(BENCH) --peer $(PEER)/bin/python \
		--release $(BENCH)/$(RELEASE) $(PATCHES:%=--patches %) $(SHEET:%=--sheet %) \
		$(SCALE:%=--scale %) $(if $(ROWS),--rows $(ROWS))

$(BENCH)/$(RELEASE):
	mkdir -p $@.part
	git archive -o $@.part/source.tar $(RELEASE) lymph_tf
	tar -x -C $@.part -f $@.part/source.tar
	mv $@.part $@

# One set of versions for every platform, with no URLs, so that any package index can serve it.
COMPILE := $(BIN)/uv pip compile -q setup.cfg --universal --python-version 3.11 --no-header --no-annotate
lock: $(INSTALLED)
	$(COMPILE) --extra dev --extra dask --extra stardist --extra tensorboard -o requirements.lock
	$(COMPILE) --extra gpu --extra dask --extra stardist --extra tensorboard -c requirements.lock -o requirements-gpu.lock

# The images, built with buildah, which needs no daemon. With no image registry in reach, run
# `make image-base` and add BASE=localhost/lymph-tf-base to the other two.
BUILDAH ?= buildah --storage-driver vfs
BUILD = $(BUILDAH) build --isolation chroot $(BASE:%=--build-arg BASE=%)
CERTIFICATES := /etc/ssl/certs/ca-certificates.crt
# $(call in_image,IMAGE,COMMAND) runs a command as the image's own user, in a new container.
in_image = container=$$($(BUILDAH) from --pull-never $(1)) && trap '$(BUILDAH) rm $$container' EXIT && \
	$(BUILDAH) run --isolation chroot $(RUN_FLAGS) $$container $(2)

image-demo:
	$(BUILD) --target cpu -t lymph-tf .
	$(call in_image,lymph-tf,sh -c 'id && lymph-tf demo demo')

image-gpu:
	$(BUILD) --target gpu -t lymph-tf:gpu .
	$(call in_image,lymph-tf:gpu,python - < tests/nets/cuda_libraries.py)

# Debian with Python, trusting the certificates that this machine trusts. It needs root.
image-base:
	root=$$(mktemp -d) && container=$$($(BUILDAH) from scratch) && \
	trap 'rm -rf --one-file-system $$root; $(BUILDAH) rm $$container' EXIT && chmod 755 $$root && \
	debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm $$root && \
	cp $(CERTIFICATES) $$root$(CERTIFICATES) && \
	$(BUILDAH) add -q $$container $$root / && \
	$(BUILDAH) config --env PATH=/usr/sbin:/usr/bin --env LANG=C.UTF-8 \
		--env PIP_CERT=$(CERTIFICATES) --env SSL_CERT_FILE=$(CERTIFICATES) $$container && \
	$(BUILDAH) commit -q $$container lymph-tf-base

$(INSTALLED): requirements.lock setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-deps -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	touch $@

$(PEER)/installed:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install -q torch torchvision timm lazyslide "pandas<3"
	touch $@
