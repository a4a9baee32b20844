# A thin front for the dlmarks command, which it installs into .venv on first use.

VENV := .venv
# With -I, the packages that a loaded module puts on PYTHONPATH do not replace ours.
DLMARKS := $(VENV)/bin/python -I -m dlmarks
INSTALL := $(VENV)/bin/python -I -m pip install --quiet --no-cache-dir --disable-pip-version-check

quoted = '$(subst ','\'',$(1))'
option = $(if $($(1)),--$(2) $(call quoted,$($(1))))
# One for each word. Many a shell has a PIP or an IMAGE of its own, so only make's arguments count.
options = $(if $(findstring command,$(origin $(1))),$(foreach word,$($(1)),--$(2) $(call quoted,$(word))))
SELECT = $(strip $(call option,GPU,gpu) $(call option,DRIVER,driver) \
	$(call option,RUNTIME,runtime) $(call option,STUDY,study) \
	$(call options,PIP,pip) $(call options,IMAGE,image))

.PHONY: help suite images submit accept doctor test-fast test test-system test-all test-gpu bench lint docs setup requirements

help:
	@echo 'make suite    build what is missing, verify, time and print the table'
	@echo 'make images   only build, also for a GPU that this machine lacks'
	@echo 'make submit   build here, and run on the nodes of a Slurm cluster'
	@echo 'make accept   test whether this node, or a partition, is healthy'
	@echo 'make doctor   check engines, driver, GPUs and disk, and say how to mend them'
	@echo 'make test     run the tests that need no container engine'
	@echo 'make test-fast   run only those that need no framework either'
	@echo 'make test-system run whole commands, in every engine and on Slurm'
	@echo 'make test-all run all those and the slow ones, which build every old framework'
	@echo 'make test-gpu check on a GPU that dlmarks measures what it says'
	@echo 'make bench    measure the speed of the steps and the cost of the harness'
	@echo 'make lint     run ruff, mypy and the check of imports'
	@echo 'make docs     remake the command reference, and build the docs as a site'
	@echo 'make setup    only install the dlmarks command, as $(VENV)/bin/dlmarks'
	@echo
	@echo 'GPU=p100            the GPU to time, or cpu; by default it is detected'
	@echo 'RUNTIME=apptainer   docker, apptainer, singularity, podman or native; by default the first that works'
	@echo 'STUDY=deepmarks     a study by name or file'
	@echo 'PIP="einops timm"   packages to add on top of each stack, or a requirements file'
	@echo 'IMAGE=my.sif        your own images, by tag or as SIFs, in place of the stacks'
	@echo 'DRIVER=535.54.03    the NVIDIA driver to build for, where none is installed'
	@echo 'ARGS="--quick"      more options for dlmarks, or for pytest with make test'
	@echo 'PYTHON=path         the Python 3.10+ to set up with; by default one is found or fetched'
	@echo 'DLMARKS_HOME=path   where caches, images and temporary files go'

suite: setup
	@exec $(DLMARKS) run $(SELECT) $(ARGS)

images: setup
	@exec $(DLMARKS) build $(SELECT) $(ARGS)

submit: setup
	@exec $(DLMARKS) submit $(SELECT) $(ARGS)

accept: setup
	@exec $(DLMARKS) accept $(call option,GPU,gpu) $(call option,DRIVER,driver) \
		$(call option,RUNTIME,runtime) $(ARGS)

doctor: setup
	@exec $(DLMARKS) doctor $(ARGS)

# With no network, setting up would fail, so a python3 that has the dependencies will do.
FROM_SOURCE := env PYTHONPATH="suite$${PYTHONPATH:+:$$PYTHONPATH}" $(or $(PYTHON),python3)
test-gpu:
	@if [ ! -e $(VENV)/driver.installed ] && [ -n '$(findstring --python,$(ARGS))' ] && \
		$(FROM_SOURCE) -c 'import dlmarks.cli.main, dlmarks.checks.gpu_test_run' 2>/dev/null; \
	then exec $(FROM_SOURCE) -m dlmarks test-gpu $(SELECT) $(ARGS); \
	else $(MAKE) -s setup && exec $(DLMARKS) test-gpu $(SELECT) $(ARGS); fi

# Two at a time. tests/conftest.py keeps those that share something in one process.
PYTEST := $(VENV)/bin/python -m pytest -n 2 --dist loadgroup
# Status 5 says that ARGS chose none of these.
ALONE = $(PYTEST) -n 0 -m alone $(ARGS) || [ $$? = 5 ]

test-fast: $(VENV)/dev.installed
	@exec $(PYTEST) -m 'not frameworks and not system' $(ARGS)

test: $(VENV)/dev.installed
	@exec $(PYTEST) -m 'not system' $(ARGS)

test-system: $(VENV)/dev.installed
	@$(PYTEST) -m 'system and not alone' $(ARGS)
	@$(ALONE)

test-all: $(VENV)/dev.installed
	@$(PYTEST) --exhaustive -m 'not alone' $(ARGS)
	@$(ALONE)

bench: setup
	@exec $(VENV)/bin/python benchmarks/bench.py $(call option,GPU,gpu) \
		$(call option,RUNTIME,runtime) $(ARGS)

lint: $(VENV)/dev.installed
	$(VENV)/bin/python -m ruff check .
	$(VENV)/bin/python -m ruff format --check .
	$(VENV)/bin/python -m mypy
	$(VENV)/bin/python -c 'from importlinter import cli; cli.lint_imports_command()' --no-cache

docs: $(VENV)/dev.installed
	$(VENV)/bin/python scripts/command_reference.py docs/commands.md
	$(VENV)/bin/python -m mkdocs build

setup: $(VENV)/driver.installed

$(VENV)/driver.installed: pyproject.toml requirements/driver.lock
	@echo 'Installing dlmarks into $(VENV)' >&2
	@python=$$(sh scripts/find-python.sh) && "$$python" -m venv --clear $(VENV)
	@$(INSTALL) --require-hashes --requirement requirements/driver.lock >&2
	@$(INSTALL) --no-deps --editable . >&2
	@touch $@

$(VENV)/dev.installed: $(VENV)/driver.installed requirements/dev.lock
	@$(INSTALL) --require-hashes --requirement requirements/dev.lock >&2
	@touch $@

# Remakes the driver's own locks after a change to pyproject.toml.
COMPILE := $(VENV)/bin/uv pip compile pyproject.toml --quiet --universal --python-version 3.10 \
	--generate-hashes --no-header --no-annotate --no-python-downloads
requirements:
	$(COMPILE) --output-file requirements/driver.lock
	$(COMPILE) --extra dev --constraints requirements/driver.lock --output-file requirements/dev.lock
