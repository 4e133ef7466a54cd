PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
# uv installs several times faster than pip, but does not read pip's choice of index.
PIP_INDEX = $(PIP) config list | sed -n "s/^[^=]*\.index-url='\(.*\)'/\1/p" | head -n 1

# uv compiles nothing, so with this set every process would compile every dependency again.
unexport PYTHONDONTWRITEBYTECODE

# `make test KUBERNETES_VERSION=1.30.3`. Any target that starts a cluster takes it.
ifdef KUBERNETES_VERSION
export MAAR_KUBERNETES_VERSION := $(KUBERNETES_VERSION)
endif

# More than a small machine has cores, because integration tests often wait.
WORKERS ?= 5
PYTEST = $(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadgroup --no-loadscope-reorder --durations=10

RUNS ?= 1
DOCKER ?= docker
IMAGE ?= maar
TAG ?= $(shell sed -n 's/^appVersion: //p' charts/maar/Chart.yaml)

.PHONY: demo unit test test-all e2e lint bench soak crds reference docs image

demo: .venv/has-local
	@$(BIN)/python -m examples.demo

# Without the tests that play long seeded histories, which take nearly half of the unit tests' time.
unit: .venv/has-dev
	$(BIN)/pytest tests/unit --numprocesses=auto --maxprocesses=4 --dist=worksteal --quiet \
		$(addprefix --ignore=tests/unit/scheduler/,test_properties.py test_restart.py)

test: lint
	$(PYTEST) -m "not extended"

test-all: lint
	$(PYTEST)

# In a QEMU guest, or with E2E_KUBECONFIG and E2E_IMAGE on that cluster.
e2e: .venv/has-dev
	$(BIN)/pytest tests/e2e --verbose --timeout=2400 --durations=10

lint: .venv/has-dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The main races, once each. `make bench WORKLOADS=all RUNS=3` takes hours.
bench: .venv/has-local
	@$(BIN)/python -m tests.benchmarks --runs $(RUNS) $(WORKLOADS)

soak: .venv/has-dev
	$(BIN)/python -m tests.soak

crds: $(if $(wildcard $(BIN)/maar),,.venv/has-local)
	$(BIN)/python -m tests.support.crd_files

reference: $(if $(wildcard $(BIN)/maar),,.venv/has-local)
	$(BIN)/python -m tests.support.reference

# A broken link or anchor fails it.
docs: .venv/has-docs
	$(BIN)/mkdocs build --strict
	@echo "To read it, with search: $(BIN)/mkdocs serve"

# `make image IMAGE=registry.example.com/maar`. The chart asks for the same tag by default.
image:
	$(DOCKER) build --tag $(IMAGE):$(TAG) .

.venv/has-%: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Maar needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	@echo "Installing maar[$*] and its dependencies into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@test -x $(BIN)/uv || $(PIP) install --quiet --constraint constraints.txt uv
	@index=$$($(PIP_INDEX)); env $${index:+UV_DEFAULT_INDEX="$$index"} $(BIN)/uv pip install --quiet \
		--system-certs --python $(BIN)/python --constraint constraints.txt --editable '.[$*]'
	@touch $@
