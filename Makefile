IMAGE ?= regatta-operator:dev
ARCH ?= $(shell go env GOARCH)
FRAMEWORKS ?= $(HOME)/.cache/regatta/frameworks
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
GOVULNCHECK_VERSION = v1.11.0
GOLANGCI_LINT_VERSION = v2.16.0
KUEUE_VERSION = v0.17.8
KUEUE ?= $(HOME)/.cache/regatta/kueue-$(KUEUE_VERSION)

.PHONY: bench bench-collectors bench-size dist docs-test release-test vulncheck browser-test chromium bench-results build image push test cluster-test kueue-test slurm-test bench-hpc bench-cluster lint generate generate-api generate-client check-generated kubectl-test frameworks-test scale-test bench-tuning bench-training bench-search

build:
	go build -o bin/ ./cmd/...

# The operator's image, as a file for one architecture or pushed to IMAGE's registry. Neither needs a daemon.
image:
	mkdir -p bin && go run ./deploy/image -name $(IMAGE) -arch $(ARCH) -o bin/regatta-operator.tar

push:
	go run ./deploy/image -name $(IMAGE) -arch $(ARCH)

test:
	go test ./...

# Cached findings name the checkout that they were made in. Replayed in another, they miss its exclusions, so each has its own cache.
# The linter is built here, since it refuses code for a newer Go than its own.
lint:
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	go vet -tags kubectl,frameworks,scale,cluster,kueue,slurm,container,browser,release,laptop,faults,scenario,integration ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/.lint-cache" bin/golangci-lint run $(FLAGS)

MODULE = github.com/regatta-ml/regatta
GROUPS = cache/v1 ehpc/v1alpha1 kubeflow/v1 kubeflow/v1beta1 regatta/v1alpha1
APIS = $(addprefix $(MODULE)/api/,$(GROUPS))
INTO = --output-dir client/$(1) --output-pkg $(MODULE)/client/$(1)
PLURALS = --plural-exceptions TrialCurves:TrialCurves

generate: generate-api generate-client
	go generate ./internal/metrics/proto/...
	go run ./deploy/generate
	go run ./docs/generate

generate-client:
	rm -rf $(addprefix client/,applyconfiguration clientset listers informers)
	go tool applyconfiguration-gen $(call INTO,applyconfiguration) $(APIS) \
		--external-applyconfigurations k8s.io/api/core/v1.PodTemplateSpec:k8s.io/client-go/applyconfigurations/core/v1
	go tool client-gen $(call INTO,clientset) $(PLURALS) --clientset-name versioned --input-base $(MODULE)/api $(addprefix --input ,$(GROUPS)) \
		--apply-configuration-package $(MODULE)/client/applyconfiguration
	go tool lister-gen $(call INTO,listers) $(PLURALS) $(APIS)
	go tool informer-gen $(call INTO,informers) $(PLURALS) $(APIS) \
		--versioned-clientset-package $(MODULE)/client/clientset/versioned --listers-package $(MODULE)/client/listers

# Deep copies and CRDs, from the types in api/. CRDs that hold pod templates would be huge with descriptions.
generate-api:
	go tool controller-gen object paths=./api/...
	go tool controller-gen crd:allowDangerousTypes=true paths=./api/kubeflow/v1beta1 paths=./api/ehpc/... paths=./api/regatta/... output:crd:dir=deploy/crds
	go tool controller-gen crd paths=./api/cache/... output:crd:dir=deploy/addons
	go tool controller-gen crd:maxDescLen=0,generateEmbeddedObjectMeta=true paths=./api/kubeflow/v1 output:crd:dir=deploy/crds

check-generated: generate
	go mod tidy -diff
	@changed=$$(git status --porcelain -- deploy client docs/api.md '*zz_generated*' '*.pb.go'); \
	test -z "$$changed" || { echo "Run make generate and commit:"; echo "$$changed"; exit 1; }

# An archive for each platform, with their checksums, in bin/dist.
dist:
	rm -rf bin/dist && mkdir -p bin/dist
	set -e; for platform in $(PLATFORMS); do \
		name=regatta-$(VERSION)-$$platform; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o bin/dist/$$name/regatta ./cmd/regatta; \
		git archive HEAD LICENSE README.md CHANGELOG.md 'docs/*.md' 'docs/*.png' examples | tar -x -C bin/dist/$$name; \
		tar -czf bin/dist/$$name.tar.gz -C bin/dist $$name; \
		rm -r bin/dist/$$name; \
	done
	cd bin/dist && shasum -a 256 *.tar.gz > SHA256SUMS

# Runs the commands in the README and the docs that need nothing but this machine, and checks their manifests and links.
docs-test: build
	go test -count 1 -tags release -run Manual ./test/release

# Installs the last commit as users do, from an archive, from a git URL and as a library, and uses each outside the checkout.
release-test: dist
	go test -count 1 -tags release -run Release -timeout 30m ./test/release

# Looks the three programs up in Go's vulnerability database, or in the copy of it that VULNDB names.
# It fails for any finding that has a fix; status 3 means that there are findings.
vulncheck: build
	GOBIN="$(CURDIR)/bin" go install golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION)
	set -e; for program in regatta regatta-operator regatta-addons; do \
		bin/govulncheck $(if $(VULNDB),-db $(VULNDB)) -mode binary bin/$$program || test $$? = 3; \
	done > bin/vulnerabilities.txt
	cat bin/vulnerabilities.txt
	! grep 'Fixed in: .*@' bin/vulnerabilities.txt

# The controllers, the node and the commands against the embedded cluster. The suites of cmd/regatta below build on these tests' fixtures.
.PHONY: integration-test race-test
integration-test:
	go test -tags integration -timeout 20m ./cmd/regatta ./internal/controller/addon $(FLAGS)

# The unit tests of the packages that link no API server, under the race detector, which needs a C compiler.
race-test:
	CGO_ENABLED=1 go test -race $(FLAGS) $(addprefix ./internal/,$(RACE_PACKAGES))

RACE_PACKAGES = cli/progress controller/experiment controller/jobrun controller/jobtemplate controller/trainingjob controller/trial/... \
	dashboard hpc/ehpcclient hpc/tfstate inspect/... install kube/... local/node/... metrics/logstream metrics/receiver submit workload

# Drives regatta up with the real kubectl, which must be in PATH.
kubectl-test:
	go test -tags integration,kubectl -run Kubectl ./cmd/regatta

# Whole command-line sessions that meet an interruption, an outage or an edit. They need only Go and sh, but take minutes.
.PHONY: scenario-test
scenario-test:
	go test -tags integration,scenario -run Scenario ./cmd/regatta $(FLAGS)

.PHONY: laptop-test bench-logs fuzz
FUZZTIME ?= 15s

# Kills, full disks, moved projects, another user and large logs. It needs root and Linux.
laptop-test:
	go test -count 1 -tags integration,laptop -exec 'unshare --mount' -run Laptop -parallel 2 -timeout 45m ./cmd/regatta $(FLAGS)

bench-logs: build
	go run ./bench/logs $(FLAGS)

# Runs each fuzz target whose name FUZZ matches. go test -fuzz would compile all of Kubernetes again, to instrument it too.
fuzz:
	@failed=; for dir in $$(git grep --untracked -l '^func Fuzz' -- '*_test.go' | xargs -n 1 dirname | sort -u); do \
		targets=$$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' $$dir/*_test.go | grep -E '$(or $(FUZZ),.)') || continue; \
		go test -c -gcflags '$(MODULE)/...=-d=libfuzzer' -o bin/fuzz.test ./$$dir || exit; \
		for target in $$targets; do \
			echo "$$dir $$target"; \
			(cd $$dir && "$(CURDIR)/bin/fuzz.test" -test.run '^$$' -test.fuzz "^$$target$$" -test.fuzztime $(FUZZTIME) -test.fuzzminimizetime 2s \
				-test.fuzzcachedir "$(CURDIR)/bin/.fuzz-cache/$$dir" -test.parallel 1 $(FLAGS)) || failed="$$failed $$dir:$$target"; \
		done; \
	done; test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

# Trains the examples and tunes scripts with the real frameworks, which it first installs from conda-forge.
FRAMEWORK_PACKAGES = python=3.12 pytorch-cpu tensorflow-cpu jax py-xgboost-cpu openmpi mpi4py lightning hydra-core pyyaml wandb
FRAMEWORKS_STAMP = $(FRAMEWORKS)/installed-$(firstword $(shell echo $(FRAMEWORK_PACKAGES) | cksum))

frameworks-test: $(FRAMEWORKS_STAMP)
	PATH="$(FRAMEWORKS)/bin:$$PATH" go test -count 1 -tags integration,frameworks -run Frameworks -parallel 2 -timeout 20m ./cmd/regatta $(FLAGS)

$(FRAMEWORKS_STAMP):
	micromamba create -q -y -p "$(FRAMEWORKS)" -c conda-forge $(FRAMEWORK_PACKAGES)
	touch "$@"

# Drives the dashboard and a report in headless Chromium, which it installs from Debian if it is missing.
browser-test: chromium
	go test -tags integration,browser -run Browser ./cmd/regatta

chromium:
	command -v chromium || command -v google-chrome || { apt-get update -qq && apt-get install -y -qq chromium >/dev/null; }

# The tests of size, with 1,000 pods and 1,100 jobs.
scale-test:
	go test -tags integration,scale -run 'LargeJob|AtRest' ./cmd/regatta

# Every fault schedule of every controller. FLAGS=-seeds=200 has more of the mixed ones.
.PHONY: fault-test
fault-test:
	GOGC=400 go test -count 1 -timeout 2h -tags integration,faults -run EveryFault -v ./cmd/regatta ./internal/controller/addon $(FLAGS)

# Installs the operator on a cluster with a real kubelet, which it starts first. It needs root, Debian and cgroup v1.
cluster-test: build image
	go test -tags cluster -c -o bin/cluster.test ./test/cluster
	cd test/cluster && ./with-cluster cluster.test -test.parallel 4 -test.timeout 20m $(FLAGS)

# Runs jobs and Experiments under the real Kueue, on such a cluster. Its program and chart come from its Go module.
kueue-test: build image $(KUEUE)/manager
	go test -tags cluster,kueue -c -o bin/kueue.test ./test/cluster
	KUEUE_CHART=$$(go list -m -f '{{.Dir}}' sigs.k8s.io/kueue@$(KUEUE_VERSION))/charts/kueue EXTRA_IMAGE=kueue:$(KUEUE_VERSION) EXTRA_ROOT="$(KUEUE)" \
		test/cluster/with-cluster kueue.test -test.run Kueue -test.parallel 4 -test.timeout 20m $(FLAGS)

$(KUEUE)/manager:
	CGO_ENABLED=0 GOBIN="$(KUEUE)" go install sigs.k8s.io/kueue/cmd/kueue@$(KUEUE_VERSION)
	mv "$(KUEUE)/kueue" "$@"

# Runs the same scripts under Debian's Slurm, which it installs and starts. It needs root.
slurm-test: build
	go test -tags slurm -c -o bin/slurm.test ./test/slurm
	cd test/slurm && ./with-slurm slurm.test $(FLAGS)

# Runs pods in images under Debian's Podman, which it installs, and through Docker's client if there is one. It needs root.
.PHONY: container-test
container-test:
	dpkg -s podman runc busybox-static >/dev/null 2>&1 || { apt-get update -q && apt-get install -qy podman runc busybox-static; }
	go test -count 1 -tags integration,container -run '^TestContainers$$' ./cmd/regatta $(FLAGS)

# Every benchmark, one at a time. Those of the cluster and of arrays need root.
.NOTPARALLEL:
bench: bench-tuning bench-results bench-logs bench-collectors bench-search bench-training bench-size bench-cluster bench-hpc

bench-hpc: build
	go build -o bin/bench-hpc ./bench/hpc
	test/slurm/with-slurm bench-hpc $(FLAGS)

bench-cluster: build image
	go build -o bin/bench-cluster ./bench/cluster
	test/cluster/with-cluster sh -c 'regatta install --kubeconfig "$$KUBECONFIG" --image $(IMAGE) && bench-cluster -kubeconfig "$$KUBECONFIG" $(FLAGS)'

bench-tuning: build
	go run ./bench/tuning $(FLAGS)

bench-collectors: build
	go build -o bin/ ./test/cluster/standin
	go run ./bench/collectors

bench-results: build chromium
	go run ./bench/results $(FLAGS)

bench-training: build
	go run ./bench/operator $(FLAGS)

bench-size: build
	go run ./bench/operator -size jobs
	go run ./bench/operator -size searches

bench-search:
	go run ./bench/search $(FLAGS)
