# The image, the plain manifests and the kind cluster. Included by the Makefile.

VERSION := $(shell sed -n 's/^appVersion: //p' charts/podberth/Chart.yaml)
IMAGE ?= podberth:$(VERSION)
# docker, podman or buildah.
ENGINE ?= docker
BUILD_FLAGS ?=
KIND_NODE_IMAGE ?= kindest/node:v1.34.3

# The kind cluster has a kubeconfig of its own, so no target reads or changes yours.
KIND_KUBECONFIG := $(CURDIR)/build/kind.kubeconfig
WITH_TOOLS := PATH="$(if $(PODBERTH_TOOLS),$(PODBERTH_TOOLS)/bin:$(PODBERTH_TOOLS),$(CURDIR)/.tools/bin):$$PATH"
ON_KIND := $(WITH_TOOLS) KUBECONFIG="$(KIND_KUBECONFIG)"

KUBERNETES_VERSIONS ?= 1.30.3 1.31.4 1.32.3 1.33.4 1.34.3

.PHONY: image test-image-built test-image test-node test-versions manifests kind-up kind-test kind-down

image: ## Build the container image (IMAGE=name:tag, ENGINE=docker|podman|buildah, BUILD_FLAGS=...)
	$(ENGINE) build --tag $(IMAGE) $(BUILD_FLAGS) .

test-image-built: setup
	PYTHON=$(BIN)/python TORCH_INDEX=$(TORCH_INDEX) deploy/image/build-without-registry localhost/podberth:test

test-image: test-image-built ## Build the image with buildah and debootstrap, and run it against the local control plane (root)
	$(BIN)/pytest -vs tests/chart/image $(ARGS)

build/guest: tests/nodes/build-guest
	tests/nodes/build-guest $@
	@touch $@

test-node: test-image-built build/guest ## Install that image with the chart on two real nodes, in QEMU (root, slow)
	$(BIN)/pytest -xv --durations=0 tests/nodes $(ARGS)

build/kubernetes/%/bin/kube-apiserver: | $(VENV)
	$(BIN)/python -m podberth_sim.controlplane build/kubernetes/$* --kubernetes $*

# The tests that are left out measure Podberth, or read Prometheus, and ask nothing more of Kubernetes.
test-versions: setup $(CHECKS) $(KUBERNETES_VERSIONS:%=build/kubernetes/%/bin/kube-apiserver) ## Run the live tests on each Kubernetes minor (slow)
	for version in $(KUBERNETES_VERSIONS); do echo "Kubernetes $$version"; \
		PODBERTH_TOOLS=$(CURDIR)/build/kubernetes/$$version $(PYTEST) tests/e2e \
			$(patsubst %,--ignore tests/e2e/test_%.py,bench bill demo history) $(ARGS) || failed="$$failed $$version"; \
	done; [ -z "$$failed" ] || { echo "Failed on$$failed"; exit 1; }

manifests: $(TOOLS) ## Render deploy/podberth.yaml from the chart
	$(WITH_TOOLS) deploy/render > deploy/podberth.yaml.new && mv deploy/podberth.yaml.new deploy/podberth.yaml

kind-up: $(TOOLS) ## Make a kind cluster with metrics-server, and install Podberth from this checkout (needs Docker)
	docker build --tag podberth:$(VERSION) $(BUILD_FLAGS) .
	@mkdir -p build
	$(ON_KIND) kind get clusters | grep -qx podberth \
		|| $(ON_KIND) kind create cluster --name podberth --config deploy/kind/cluster.yaml --image $(KIND_NODE_IMAGE) --wait 3m
	$(ON_KIND) kind export kubeconfig --name podberth
	$(ON_KIND) kind load docker-image podberth:$(VERSION) --name podberth
	$(ON_KIND) helm upgrade --install metrics-server metrics-server --namespace kube-system --wait \
		--repo https://kubernetes-sigs.github.io/metrics-server/ --version 3.13.0 --set 'args={--kubelet-insecure-tls}'
	$(ON_KIND) helm upgrade --install podberth charts/podberth --namespace podberth --create-namespace --wait \
		--set-string podAnnotations.image-id="$$(docker image inspect --format '{{.Id}}' podberth:$(VERSION))"
	@echo "Ready. To use it: export KUBECONFIG=$(KIND_KUBECONFIG)"

kind-test: setup ## Run the checks of test-node on the kind cluster
	$(BIN)/pytest -xv tests/nodes --kubeconfig="$(KIND_KUBECONFIG)" $(ARGS)

kind-down: $(TOOLS) ## Delete the kind cluster
	$(ON_KIND) kind delete cluster --name podberth
	rm -f "$(KIND_KUBECONFIG)"
