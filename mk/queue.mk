QUEUE_MODELS := model/podberth_model/shipped/queue

.PHONY: models-queue bench-queue

models-queue: $(VENV) ## Train the shipped queue models again
	$(BIN)/podberth-sim train batch --steps 150 --validation-episodes 400 --out runs/batch
	$(BIN)/podberth-sim train batch --objective completion-time --steps 60 --validation-episodes 400 \
		--out runs/batch-completion-time
	$(BIN)/podberth-sim train gpu-queue --steps 192 --validation-episodes 32 --out runs/queue
	cp -r runs/batch runs/batch-completion-time runs/queue $(QUEUE_MODELS)/

bench-queue: $(VENV) ## Measure the figures of docs/benchmarks.md (those on ITP need PODBERTH_TRACES)
	for rate in 0.3 0.5 0.7; do $(BIN)/podberth-sim evaluate batch --rate $$rate $(addprefix --policy ,fifo sjf \
		packer tetris tetris:0.7 tetris:0.9 untrained podberth-completion-time podberth) || exit; done
	$(BIN)/podberth-sim evaluate gpu-queue --mixed-cards $(addprefix --policy ,fifo backfill sjf \
		reserve-and-pack:1.2 reserve-and-pack reserve-and-pack:2 podberth)
ifdef PODBERTH_TRACES
	mkdir -p runs
	$(BIN)/podberth-sim evaluate gpu-queue --trace $(PODBERTH_TRACES)/microsoft-itp $(addprefix --policy ,fifo \
		backfill sjf sjf-oracle $(addprefix sjf-ageing:,7 10 14 21) untrained podberth) --report runs/gpu-queue.html
	for noise in 0.5 2; do $(BIN)/podberth-sim evaluate gpu-queue --trace $(PODBERTH_TRACES)/microsoft-itp \
		--noise $$noise --policy sjf --policy podberth || exit; done
endif
