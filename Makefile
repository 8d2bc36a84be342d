PYTHON ?= python3
# PyPI's torch for Linux brings gigabytes of CUDA. Set this to a mirror, or to nothing for pip's own index.
TORCH_INDEX ?= $(if $(filter Linux,$(shell uname -s)),https://download.pytorch.org/whl/cpu)
ARGS ?=

BIN := .venv/bin
VENV := .venv/.installed
TOOLS := $(if $(PODBERTH_TOOLS),,.tools/.installed)
COMPILED := .venv/.compiled
CHECKS := build/checks/.installed
# The live tests often wait, so it takes five workers to keep two cores busy.
PYTEST := $(BIN)/pytest -n 5 --dist loadfile --no-loadscope-reorder

.PHONY: help setup checks demo test test-offline test-install test-autoscalers bench-autoscalers lint lint-workflows docs format clean
.PRECIOUS: %/.torch

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: $(VENV) $(TOOLS) $(COMPILED) ## Install and compile Podberth in .venv/, and put the Kubernetes programs into .tools/bin/

checks: $(CHECKS) ## Fetch Prometheus, promtool, actionlint and shellcheck into build/checks/bin/

demo: setup ## Compare Podberth with kube-scheduler on a local control plane (options: ARGS=...)
	@$(BIN)/podberth-sim demo $(ARGS)

test: setup ## Run the tests, with those on the real control plane (pytest's options: ARGS=...)
	$(PYTEST) $(ARGS)

test-offline: $(VENV) ## Run the tests that need no Kubernetes programs
	$(PYTEST) --ignore tests/e2e --ignore tests/chart $(ARGS)

test-install: setup ## Install from a wheel and from a git URL, and try both (slow)
	$(BIN)/pytest -v tests/install $(ARGS)

# Karpenter listens on every address, so all runs in a network namespace that has only loopback.
BESIDE_AUTOSCALERS = PODBERTH_AUTOSCALERS="$(or $(realpath $(PODBERTH_AUTOSCALERS)),$(error Set PODBERTH_AUTOSCALERS \
	to a folder; see docs/development.md))" unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh

test-autoscalers: setup ## Test beside the real autoscalers in the folder PODBERTH_AUTOSCALERS (Linux, slow)
	$(BESIDE_AUTOSCALERS) $(BIN)/pytest -vs tests/autoscalers $(ARGS)

bench-autoscalers: setup ## Measure the bill beside them, at default settings (half an hour)
	$(BESIDE_AUTOSCALERS) $(BIN)/python -m tests.autoscalers.bill

# `nice` leaves the cores to a `setup` that compiles meanwhile, and fills its gaps.
lint: $(VENV) ## Check style, formatting, types and import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	nice $(BIN)/mypy
	$(BIN)/mypy deploy
	$(BIN)/lint-imports

lint-workflows: $(CHECKS) ## Check the GitHub workflows and the shell scripts
	PATH="$(CURDIR)/build/checks/bin:$$PATH" actionlint .github/workflows/*.yaml
	build/checks/bin/shellcheck .ci/run .ci/fetch-checks deploy/render deploy/image/build-without-registry \
		tests/nodes/build-guest tests/nodes/init

docs: $(VENV) ## Write the reference pages from the code and the chart
	$(BIN)/python docs/generate.py

format: $(VENV) ## Format the code and sort its imports
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

clean: ## Remove .venv/, .tools/, build/ and the caches
	rm -rf .venv .tools build .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache \
		model/podberth_model/machine_code/built

# A virtual environment with the pinned torch. An index that does not answer costs seconds, not minutes.
%/.torch: constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Podberth needs Python 3.11 or newer: name one, as in `make PYTHON=python3.12`")'
	$(PYTHON) -m venv $*
ifneq ($(TORCH_INDEX),)
	@echo "Installing torch from $(TORCH_INDEX)"
	@$*/bin/pip install --quiet --no-deps --retries 1 --timeout 15 --index-url $(TORCH_INDEX) -c constraints.txt torch \
		|| echo "That failed, so torch comes from pip's own index, which may mean a far larger download."
endif
	@touch $@

$(VENV): .venv/.torch pyproject.toml
	HATCH_BUILD_NO_HOOKS=1 $(BIN)/pip install -c constraints.txt -e '.[dev]'
	@touch $@

$(COMPILED): $(VENV)
	$(BIN)/podberth-sim compile
	@touch $@

.tools/.installed: sim/podberth_sim/lab/controlplane/programs.py | $(VENV)
	$(BIN)/python -m podberth_sim.controlplane .tools
	@touch $@

$(CHECKS): .ci/fetch-checks | $(VENV)
	.ci/fetch-checks $(BIN)/python
	@touch $@

include deploy/deploy.mk $(wildcard mk/*.mk)
