# Static programs with no build paths in them. Tests use the same settings, so
# that everything shares one set of compiled packages.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
IMG ?= localhost/weir:dev
OS ?= $(shell go env GOOS)
ARCH ?= $(shell go env GOARCH)
POLICY ?= config/samples/login.yaml

BUILD = go build -ldflags '-s -w -X main.version=$(VERSION)'
IMAGE_BIN = bin/linux-$(ARCH)
ARCHIVE = weir-$(OS)-$(ARCH)

# Tools stay out of go.mod, and are built once for every checkout on the machine.
TOOL_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weir/$(shell go env GOVERSION)
CONTROLLER_GEN_VERSION = v0.23.0
GOLANGCI_LINT_VERSION = v2.15.0
CONTROLLER_GEN := $(TOOL_CACHE)/$(CONTROLLER_GEN_VERSION)/controller-gen
GOLANGCI_LINT := $(TOOL_CACHE)/$(GOLANGCI_LINT_VERSION)/golangci-lint
WITH_TOOLS = PATH="$(or $(K8S_BIN),$(CURDIR)/.tools/bin):$$PATH:/usr/sbin"

.PHONY: help build run test test-integration e2e scale soak demo demo-down bench setup generate lint image-programs image push dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-18s%s\n", $$1, $$2}' Makefile

build: ## Build the four programs into bin/
	$(BUILD) -o bin/ ./cmd/...

run: ## Serve POLICY on this machine; more flags go in ARGS
	$(BUILD) -o bin/ ./cmd/weir
	@exec bin/weir run -f "$(POLICY)" $(ARGS)

test: ## Run the tests that need only Go
	go test ./...

test-integration: setup ## Run those and the tests on real Redis and network namespaces (root)
	$(WITH_TOOLS) go test -tags integration ./...

e2e: setup ## Run the cluster tests on a throwaway local cluster (root)
	$(WITH_TOOLS) hack/e2e $(ARGS)

scale: setup ## Measure 1,000 policies and 5,000 simulated sidecars on a throwaway local cluster (root)
	$(WITH_TOOLS) hack/e2e -test.run AtScale -scale-policies 1000

soak: setup ## Run each fault ten times with a new seed, then the sidecar's memory test for 20 minutes
	$(WITH_TOOLS) go test -tags integration -count=1 -v -timeout 1h ./test/faults -seed $$(date +%s) -rounds 10 -soak 20m -keys 10000000

demo: setup ## Start a local cluster with a limited app, and leave it running (root)
	$(WITH_TOOLS) hack/demo up

demo-down: ## Delete the demo cluster
	hack/demo down

bench: setup build ## Race Weir against other limiters, and time its other paths; ARGS may name some (root)
	$(WITH_TOOLS) bench/run $(ARGS)

setup: ## Install what the cluster, the integration tests and the race need
	@hack/setup

generate: $(CONTROLLER_GEN) ## Write the CRD, the deep-copy code, the reference and the schema from api/, and the plain manifests from the chart (needs helm)
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=config/crd
	go run ./hack/reference
	$(WITH_TOOLS) hack/render-manifests

lint: $(GOLANGCI_LINT) ## Run golangci-lint on all code, or on PACKAGES
	$(GOLANGCI_LINT) run $(PACKAGES)

image-programs:
	GOOS=linux GOARCH=$(ARCH) $(BUILD) -o $(IMAGE_BIN)/ ./cmd/...

image: image-programs ## Write the image IMG for ARCH to dist/image.tar, without Docker
	@mkdir -p dist
	go run ./hack/image -name "$(IMG)" -arch $(ARCH) -output dist/image.tar $(IMAGE_BIN)/*

push: image-programs ## Send the image to the registry named in IMG
	$(if $(filter file,$(origin IMG)),$(error name the image to push: make push IMG=REGISTRY/weir:TAG))
	go run ./hack/image -name "$(IMG)" -arch $(ARCH) -push $(IMAGE_BIN)/*

dist: ## Pack the CLI for OS and ARCH into dist/
	rm -rf dist/$(ARCHIVE)
	GOOS=$(OS) GOARCH=$(ARCH) $(BUILD) -o dist/$(ARCHIVE)/ ./cmd/weir
	ln -s weir dist/$(ARCHIVE)/kubectl-weir
	cp -R LICENSE config/samples dist/$(ARCHIVE)/
	tar -C dist -czf dist/$(ARCHIVE).tar.gz $(ARCHIVE)

clean: ## Delete bin/ and dist/
	rm -rf bin dist

$(CONTROLLER_GEN):
	GOBIN="$(@D)" go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(CONTROLLER_GEN_VERSION)

$(GOLANGCI_LINT):
	GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
