PYTHON ?= python3
BIN := .venv/bin
# Python compiles what it imports anyway; compiling all the rest doubles the time to install.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
	--constraint constraints.txt --editable

.PHONY: demo test lint bench crds

demo: .venv/has-local
	@$(BIN)/python -m examples.demo

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --durations=10

lint: .venv/has-dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# `make bench WORKLOADS=burst` runs only that one.
bench: .venv/has-local
	@$(BIN)/python -m tests.benchmarks $(WORKLOADS)

crds: $(if $(wildcard $(BIN)/maar),,.venv/has-local)
	$(BIN)/python -m tests.support.crd_files

.venv/has-%: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Maar needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	@echo "Installing maar[$*] and its dependencies into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(INSTALL) '.[$*]'
	@touch $@
