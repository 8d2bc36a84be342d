.PHONY: models-federation bench-federation

models-federation: $(VENV) ## Train the shipped federation model again
	$(BIN)/podberth-sim train federation --steps 300 --workers 1 --out runs/federation
	cp -r runs/federation model/podberth_model/shipped/

bench-federation: $(VENV) ## Measure the figures in docs/papers.md
	$(BIN)/podberth-sim train federation --clusters 3 --steps 150 --workers 1 --out runs/federation-three
	for fleet in "" "--clusters 3" "--clusters 10"; do \
		$(BIN)/podberth-sim evaluate federation $$fleet \
			$(addprefix --policy=,least-load greedy greedy-defer untrained runs/federation-three podberth) || exit; \
	done
