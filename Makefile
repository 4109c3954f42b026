# Needs only Python 3.11+ and make. Each target installs what it needs into .venv.

new_enough = $(shell $(1) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $(1))
PYTHON ?= $(firstword $(foreach name,python3 python3.14 python3.13 python3.12 python3.11,$(call new_enough,$(name))))
BIN := .venv/bin
# One more than there are cores, since many tests wait for a process or a container.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: help demo test real agents lint bench screenshots

help:
	@echo "make demo         run the demo; it needs no key and no Docker"
	@echo "make test         run the tests; ARGS goes to pytest"
	@echo "make real         run an agent in three real projects; needs Debian and the network"
	@echo "make agents       drive the four real outside agents; needs micromamba and the network"
	@echo "make lint         check style, types and layers"
	@echo "make bench        measure speed and size; ARGS names topics"
	@echo "make screenshots  redraw the pictures in docs/"

demo: .venv/installed
	@$(BIN)/cockpit demo $(ARGS)

# Tests start Cockpit hundreds of times. Where Python writes no bytecode, each start would compile it all.
test: .venv/installed-dev
	@$(BIN)/python -m compileall -q cockpit
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --maxprocesses 8 --dist worksteal $(ARGS)

real: .venv/installed-dev
	@$(BIN)/python -m compileall -q cockpit
	$(BIN)/python -m pytest real --ignore real/agents --verbose $(ARGS)

agents: .venv/installed-dev
	@$(BIN)/python -m compileall -q cockpit
	$(BIN)/python -m pytest real/agents --verbose $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m bench $(ARGS)

screenshots: .venv/installed-dev
	$(BIN)/python -m scripts.screenshots

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Cockpit needs Python 3.11 or later. Install it, or set PYTHON." >&2; exit 1; }
	@$(PYTHON) -m venv .venv || { echo "Cannot make .venv. On Debian or Ubuntu, install python3-venv." >&2; exit 1; }

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing Cockpit into .venv" >&2
	@$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing Cockpit and its development tools into .venv" >&2
	@$(INSTALL) '.[dev]'
	@touch .venv/installed $@
