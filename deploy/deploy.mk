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

.PHONY: image test-image manifests kind-up kind-test kind-down

image: ## Build the container image (IMAGE=name:tag, ENGINE=docker|podman|buildah, BUILD_FLAGS=...)
	$(ENGINE) build --tag $(IMAGE) $(BUILD_FLAGS) .

test-image: setup ## Build the image with buildah and debootstrap, and run it against the local control plane (root)
	PYTHON=$(BIN)/python TORCH_INDEX=$(TORCH_INDEX) deploy/image/build-without-registry localhost/podberth:test
	$(BIN)/pytest -vs tests/chart/image $(ARGS)

manifests: $(TOOLS) ## Render deploy/podberth.yaml from the chart
	$(WITH_TOOLS) deploy/render > deploy/podberth.yaml.new && mv deploy/podberth.yaml.new deploy/podberth.yaml

kind-up: $(TOOLS) ## Make a kind cluster with metrics-server, and install Podberth from this checkout (needs Docker)
	docker build --tag podberth:kind $(BUILD_FLAGS) .
	@mkdir -p build
	$(ON_KIND) kind get clusters | grep -qx podberth \
		|| $(ON_KIND) kind create cluster --name podberth --config deploy/kind/cluster.yaml --image $(KIND_NODE_IMAGE) --wait 3m
	$(ON_KIND) kind export kubeconfig --name podberth
	$(ON_KIND) kind load docker-image podberth:kind --name podberth
	$(ON_KIND) helm upgrade --install metrics-server metrics-server --namespace kube-system --wait \
		--repo https://kubernetes-sigs.github.io/metrics-server/ --version 3.13.0 --set 'args={--kubelet-insecure-tls}'
	$(ON_KIND) helm upgrade --install podberth charts/podberth --namespace podberth --create-namespace --wait \
		--set image.tag=kind --set-string podAnnotations.image-id="$$(docker image inspect --format '{{.Id}}' podberth:kind)"
	@echo "Ready. To use it: export KUBECONFIG=$(KIND_KUBECONFIG)"

kind-test: $(TOOLS) ## Run the smoke test on the kind cluster
	$(WITH_TOOLS) $(PYTHON) deploy/smoke.py --kubeconfig "$(KIND_KUBECONFIG)"

kind-down: $(TOOLS) ## Delete the kind cluster
	$(ON_KIND) kind delete cluster --name podberth
	rm -f "$(KIND_KUBECONFIG)"
