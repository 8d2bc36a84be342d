# The shipped placement models, and the figures of docs/benchmarks.md and docs/papers.md.
SIM := $(BIN)/podberth-sim
FIGURES := $(BIN)/python -m podberth_sim.figures
SHIPPED := model/podberth_model/shipped
TRACES = $(or $(PODBERTH_TRACES),$(error Set PODBERTH_TRACES to the folder of public traces; see docs/traces.md))
ALIBABA = $(TRACES)/alibaba-gpu-2023
VM_FILL = vm-fill --trace $(TRACES)/huawei-east-1
USAGE = $(SIM) evaluate usage --trace $(TRACES)/bitbrains $(addprefix --policy ,kube-default most-allocated \
	$(addprefix trimaran:,20 40 50 60 70 80) $(addprefix ceiling:,30 40 50 60 70) \
	load-aware:65 balance rule podberth)

.PHONY: models models-placement bench bench-bill bench-repack bench-gpu-fill bench-usage bench-vm-fill bench-ablations bench-speed bench-first-run bench-live

models: models-placement models-queue models-federation ## Train every model from random weights, on generated workloads alone

models-placement: $(VENV)
	$(SIM) train bill roll-out gpu-fill usage churn --hot-price 2 --steps 600 --out runs/pack
	$(SIM) train usage churn --objective balance --hot-price 6 --steps 90 --validation-episodes 16 --out runs/balance
	$(SIM) train vm-fill --machines 12 --only lopsided --only short_room --only cpu_stranded --only memory_stranded \
		--only cpu_packed --only memory_packed --only '*_blocks_free' --only block_free --only room_together \
		--only '*_fits' --steps 192 --validation-episodes 400 --out runs/vm
	cp -r runs/pack runs/balance runs/vm $(SHIPPED)/

bench: bench-bill bench-repack bench-gpu-fill bench-usage bench-vm-fill bench-ablations bench-queue bench-federation ## Rerun the figures of the simulated benchmarks and the papers (needs PODBERTH_TRACES)

bench-bill: $(VENV)
	$(FIGURES) roll-outs
	$(FIGURES) bill
	$(FIGURES) bill --trace $(TRACES)/bytedance-m3 --seeds 4
	$(FIGURES) bill --trace $(TRACES)/azure-2017 --seeds 8
	$(FIGURES) rules podberth

bench-repack: setup
	$(FIGURES) planners podberth
	$(FIGURES) planners podberth --tight-requests --seeds 20
	$(FIGURES) scalers
	$(FIGURES) scalers --trace $(TRACES)/bytedance-m3 --seeds 4
	$(FIGURES) scalers --trace $(TRACES)/azure-2017 --seeds 4 --only podberth+repack \
		$(addprefix --only most-allocated+,karpenter-balanced cluster-autoscaler)
	$(SIM) bench repack --nodes 1000 --nodes 5000

bench-gpu-fill: $(VENV)
	$(FIGURES) lists $(TRACES) podberth
	for list in default cpu250; do $(SIM) evaluate gpu-fill --trace $(ALIBABA)/openb_pod_list_$$list.csv --whole-gpus || exit; done

bench-usage: $(VENV)
	mkdir -p runs
	$(USAGE) --report runs/usage.html
	$(FIGURES) without-metrics

bench-vm-fill: $(VENV)
	$(FIGURES) vm-fill $(TRACES)/huawei-east-1
	for machines in 5 50 500; do $(SIM) evaluate $(VM_FILL) --no-deletions --machines $$machines \
		$(addprefix --policy ,best-fit untrained vm pooled) || exit; done

ABLATIONS := $(addprefix runs/ablations/,k16 k10 k5 k3 k0 no-decomposition no-look-ahead no-usage dqn)
bench-ablations: $(addsuffix /manifest.json,$(ABLATIONS))
	$(FIGURES) models $(TRACES) $(ABLATIONS) pack
	for path in filter prioritize; do $(FIGURES) models $(TRACES) pack --serving-path $$path || exit; done

bench-speed: $(VENV)
	$(FIGURES) speed $(TRACES)

# Each round installs the wheel anew, which takes away all that an earlier run compiled or cached.
FIRST := build/first-run
bench-first-run:
	rm -rf $(FIRST) && $(PYTHON) -m venv $(FIRST)
	time -p $(FIRST)/bin/pip wheel --quiet --no-deps --wheel-dir $(FIRST) .
	time -p $(FIRST)/bin/pip install --quiet "$$(echo $(FIRST)/podberth-*.whl)[assess]"
	for round in 1 2 3 4 5; do \
		rm -rf $(FIRST)/lib/*/site-packages/podberth_* && \
		$(FIRST)/bin/pip install --quiet --force-reinstall --no-deps $(FIRST)/podberth-*.whl && \
		for run in first later; do \
			TIMEFORMAT="$$run %R s"; time $(FIRST)/bin/podberth-sim assess $(or $(ARGS),$(error Give assess's options in ARGS)) >/dev/null 2>&1 || exit; \
		done; \
	done
bench-first-run: SHELL := bash

bench-live: setup
	$(SIM) demo --seeds 2 --simulate
	$(SIM) demo --seeds 2 --simulate --no-prices --no-usage
	$(SIM) demo --trace $(ALIBABA)/openb_pod_list_cpu250.csv --nodes $(ALIBABA)/openb_node_list_gpu_node.csv --seeds 3

ABLATE = $(SIM) train gpu-fill usage --steps 144 --validation-episodes 16 --out $(@D)
runs/ablations/k%/manifest.json: | $(VENV)
	$(ABLATE) --shortlist $*

runs/ablations/no-%/manifest.json: | $(VENV)
	$(ABLATE) --ablation no-$*

runs/ablations/dqn/manifest.json: | $(VENV)
	$(ABLATE) --algorithm dqn
