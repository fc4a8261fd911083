export CGO_ENABLED := 0

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
FUZZTIME  ?= 1m

RELEASE_FLAGS  ?= -trimpath
CONTROLLER_GEN ?= bin/controller-gen
GOLANGCI_LINT  ?= bin/golangci-lint

golangci_version := 2.12.2
stamp             = -X github.com/waybill-dev/waybill/internal/version.release=$(VERSION)
comma            := ,
platforms        := $(subst $(comma), ,$(PLATFORMS))
linux_platforms  := $(filter linux/%,$(platforms))

.PHONY: help build demo sandbox test test-race corpus corpus-upgrades e2e bench fuzz generate lint image dist control-plane FORCE

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/waybill
	@echo "Building bin/waybill (a few minutes the first time)" >&2
	@go build -ldflags '$(stamp)' -o bin/waybill ./cmd/waybill

demo: build bin/demo ## Show an install, an upgrade and a mistake on a throwaway API server
	@exec bin/demo -waybill bin/waybill

sandbox: build bin/demo ## Keep such a cluster up to play with; BUNDLES=dir publishes your own bundles
	@exec bin/demo -waybill bin/waybill -sandbox -bundles "$$BUNDLES"

test: control-plane ## Run the tests, against a real API server and registry
	go test -timeout 30m ./...

test-race: control-plane ## Run the controller tests under the race detector (needs a C compiler)
	CGO_ENABLED=1 go test -race -timeout 40m ./test/integration

corpus: control-plane ## Install every bundle under $WAYBILL_CORPUS
	go run ./test/corpus $(ARGS)

corpus-upgrades: control-plane ## Take each package there through its versions, and compare each with a fresh install
	go test -count 1 -timeout 40m ./test/corpus -run TestUpgradesGiveWhatFreshInstallsWould -every-chain

e2e: control-plane ## Run Waybill as a pod, in a cluster with real pods
	go run ./test/e2e $(ARGS)

bench: control-plane ## Measure speed and memory, each beside its floor
	go run ./test/bench $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ target; do \
		(set -x; go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s "$${file%/*}") || exit; \
	done

generate: $(CONTROLLER_GEN) ## Regenerate deep copies, CRDs, the role and docs/api.md
	$(CONTROLLER_GEN) object crd:generateEmbeddedObjectMeta=true paths=./api/... output:crd:dir=config/crd
	@# The stock pattern of a quantity admits 1e1.5, which no client can decode: one such object would break every list.
	sed -i.orig 's/(\[eE\].*\$$$$/([eE](\\+|-)?[0-9]{1,2}))?$$/' config/crd/operators*.yaml && rm config/crd/*.orig
	@# The same goes for a number that overflows an int32, which older API servers admit.
	sed -i.orig -e '/format: int32$$/{' -e N -e 's/\(\n *\)type: integer$$/\1maximum: 2147483647\1minimum: -2147483648&/' -e '}' config/crd/operators*.yaml && rm config/crd/*.orig
	$(CONTROLLER_GEN) rbac:roleName=waybill paths=./controllers/... output:rbac:dir=config/rbac
	go run ./hack/apidocs -o docs/api.md

lint: $(GOLANGCI_LINT) ## Run golangci-lint
	$(GOLANGCI_LINT) run --allow-serial-runners

ifneq ($(filter image,$(MAKECMDGOALS)),)
$(if $(IMAGE),,$(error Name the image to push: make image IMAGE=registry.example/waybill:v1))
$(if $(linux_platforms),,$(error An image needs a linux platform in PLATFORMS))
endif

image: $(linux_platforms:%=bin/%/waybill) ## Build and push IMAGE=ref, for the linux PLATFORMS
	@go run ./hack/image/push -version '$(VERSION)' $(ARGS) '$(IMAGE)' $(foreach p,$(linux_platforms),$(p)=bin/$(p)/waybill)

dist: $(platforms:%=bin/%/waybill) ## Write archives for PLATFORMS, checksums, and a manifest that installs IMAGE to dist/
	hack/dist.sh '$(VERSION)' '$(IMAGE)' $(platforms)

control-plane:
	@go run ./test/controlplane/prepare >/dev/null

bin/%/waybill: FORCE
	GOOS=$(*D) GOARCH=$(*F) go build $(RELEASE_FLAGS) -ldflags '-s -w $(stamp)' -o $@ ./cmd/waybill

bin/demo: FORCE
	@go build -o $@ ./test/demo

bin/controller-gen: hack/tools/go.mod
	go -C hack/tools build -o ../../$@ sigs.k8s.io/controller-tools/cmd/controller-gen

# conda-forge has it built, which saves some minutes.
bin/golangci-lint:
	@mkdir -p bin
	if command -v micromamba >/dev/null && micromamba create --yes --quiet --prefix "$$PWD/bin/.golangci-lint" \
		--override-channels --channel conda-forge golangci-lint=$(golangci_version); then \
		ln -sf .golangci-lint/bin/golangci-lint $@; \
	else \
		GOBIN="$$PWD/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(golangci_version); \
	fi
