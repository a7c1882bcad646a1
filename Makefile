# BUILD.md describes each target.

ROOTFS ?= /var/tmp/redoubt-rootfs
APPS_ROOTFS ?= /var/tmp/redoubt-apps-rootfs
ROUNDS ?= 3
ROWS ?= sandbox,micro,apps
PLATFORM ?= systrap
FUZZTIME ?= 5m

GOLANGCI_LINT := bin/golangci-lint-v2.12.2
GVISOR_VERSION = $(shell go list -m -f '{{.Version}}' gvisor.dev/gvisor)
RUNTIME := $(CURDIR)/bin/redoubt --platform=$(PLATFORM) --network=none
CONFORM = tests/yardstick/conform --runtime '$(RUNTIME)' --known tests/known-failures.tsv $(CONFORM_FLAGS)

.PHONY: build test test-stress fuzz tools lint bench bench-cost bench-chart bench-api bench-images bench-workspace bench-network test-apps test-quick-apps test-cpython test-reports test-go test-ltp test-engines test-qemu test-qemu-platforms rootfs

# The commit is recorded whatever GOFLAGS says, unless git cannot read it, as in another user's clone.
build:
	CGO_ENABLED=0 go build -trimpath -buildvcs=$(if $(shell git rev-parse HEAD 2>/dev/null),auto,false) -o bin/redoubt ./cmd/redoubt

.PHONY: dist test-dist
dist:
	rm -rf bin/dist
	CGO_ENABLED=0 go run -trimpath ./packaging -o bin/dist $(if $(MAINTAINER),-maintainer "$$MAINTAINER")

test-dist: tools
	CGO_ENABLED=0 go test -count=1 -timeout=1h ./tests/dist -all $(DIST_FLAGS)

# With cgo, libc makes the threads, so what starts a sandbox is tested both ways.
test: tools
	rm -rf bin/test
	$(call TEST,0) ./...
	$(call TEST,1) ./platform/... ./gofer/... ./internal/confine ./sandbox ./tests/cli ./tests/confinement ./tests/engines ./tests/guest ./tests/network

# The packages share one binary. Their tests often wait, so more run at once than there are processors. Vetting is left to `lint`.
TEST = export CGO_ENABLED=$(1) REDOUBT_TEST_BINARY='$(CURDIR)/bin/test/redoubt-cgo$(1)' REDOUBT_TEST_KEPT='$(CURDIR)/bin/test/guest-programs'; \
	go build -o "$$REDOUBT_TEST_BINARY" ./cmd/redoubt && go test -count=1 -vet=off -timeout=15m -p $$(($$(nproc) + 2))

test-stress: tools
	CGO_ENABLED=0 go test -count=1 -timeout=4h -v ./tests/stress -long -kvm
	CGO_ENABLED=0 go test -count=1 -timeout=4h -v ./tests/containers -long
	CGO_ENABLED=0 go test -count=1 -timeout=1h ./tests/network ./tests/workspace -kvm
	CGO_ENABLED=1 go test -count=1 ./tests/api ./tests/containers ./tests/stress ./tests/surface ./tests/workspace
	CGO_ENABLED=1 go test -count=1 -race ./sentry/... ./netstack/... ./gofer/... ./syscalls ./boot ./loader ./trace ./internal/...

# go test fuzzes one target at a time.
fuzz:
	@set -e; grep -ro --include='*_test.go' '^func Fuzz[[:alnum:]_]*' . | sort | while IFS=': ' read -r file _ name; do \
		echo "$$name in $${file%/*}"; \
		CGO_ENABLED=0 go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) $(FUZZFLAGS) "$${file%/*}" </dev/null; \
	done

.PHONY: test-docs
test-docs: tools
	CGO_ENABLED=0 go test -count=1 -timeout=1h ./tests/docs -slow

test-engines: tools
	CGO_ENABLED=0 go test -count=1 ./tests/engines -all

# The guest is emulated and slow, so it runs only the tests that cgroup v2, systemd or gVisor's shim bear on.
QEMU_TESTS := Run$$|Greedy|Limit|ProcessorSet|Stats|TestPod[^m]|TestPod$$|Rootless
test-qemu: build tools bin/containerd-shim-runsc-v1
	CGO_ENABLED=0 go test -c -o bin/ ./sandbox/internal/cgroup ./tests/engines
	go run ./tests/qemu -systemd sh -ec 'bin/cgroup.test; cd tests/engines; for driver in -systemd=false -systemd=true; do \
		../../bin/engines.test -all -patience=5m -runtime=../../bin/redoubt -shim=../../bin/containerd-shim-runsc-v1 $$driver -test.run "$$0"; done' '$(QEMU_TESTS)'

# Nested paging hides a missing flush of the shadow tables, so kvm runs with it and without.
QEMU_WAYS := qemu-kvm-nested qemu-kvm-shadow qemu-systrap qemu-ptrace
.PHONY: $(QEMU_WAYS) qemu-programs
test-qemu-platforms: $(QEMU_WAYS)

GUEST_TESTS = -kept=$(CURDIR)/bin/guest-programs -test.run '^Test(Programs|ExecutableFormats|FileProgramsOnABindMount)$$/./^$(1)$$'
$(QEMU_WAYS): qemu-%: qemu-programs
	bin/qemu -timeout 2h -append tsc=reliable tests/qemu/platform $* $(call GUEST_TESTS,$(firstword $(subst -, ,$*)))

# The programs, and Linux's answers, come from the host.
qemu-programs: build tools
	CGO_ENABLED=0 go build -o bin/ ./tests/qemu
	CGO_ENABLED=0 go test -c -o bin/ ./platform ./platform/kvm ./tests/guest
	rm -rf bin/guest-programs
	cd tests/guest && ../../bin/guest.test $(call GUEST_TESTS,none)

tools:
	@tests/tools

lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "not formatted: $$unformatted"; exit 1; }
	CGO_ENABLED=0 go vet ./...
	CGO_ENABLED=0 $(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(@:bin/golangci-lint-%=%)
	mv bin/golangci-lint $@

rootfs:
	tests/yardstick/make-rootfs $(ROOTFS)

bin/runsc: go.mod
	CGO_ENABLED=0 GOBIN=$(CURDIR)/bin go install gvisor.dev/gvisor/runsc@$(GVISOR_VERSION)

bin/containerd-shim-runsc-v1: go.mod
	CGO_ENABLED=0 GOBIN=$(CURDIR)/bin go install gvisor.dev/gvisor/shim@$(GVISOR_VERSION)
	mv bin/shim $@

bench: TOOL = measure --only $(ROWS)
bench-cost: TOOL = cost
bench bench-cost: build bin/runsc rootfs
	@command -v runc >/dev/null || { echo "make $@ needs runc: apt-get install runc"; exit 1; }
	tests/yardstick/$(TOOL) --rootfs $(ROOTFS) --rounds $(ROUNDS) \
		'redoubt=$(RUNTIME)' 'runsc=$(CURDIR)/bin/runsc --network=none' runc=runc

.PHONY: bench-alternatives
bench-alternatives: build bin/runsc rootfs
	tests/yardstick/alternatives --rootfs $(ROOTFS) --rounds $(ROUNDS) --redoubt '$(RUNTIME)' --runsc '$(CURDIR)/bin/runsc --network=none'

bench-chart:
	tests/yardstick/chart <docs/performance.md >docs/performance.svg

bench-api: build bin/runsc rootfs
	@command -v runc >/dev/null || { echo "make $@ needs runc: apt-get install runc"; exit 1; }
	REDOUBT_TEST_BINARY=$(CURDIR)/bin/redoubt CGO_ENABLED=0 go test -run '^$$' -bench . -benchtime 1000x -count $(ROUNDS) -timeout 1h ./tests/api \
		-runsc $(CURDIR)/bin/runsc -rootfs $(ROOTFS)

bench-images: build tools rootfs
	REDOUBT_TEST_BINARY=$(CURDIR)/bin/redoubt CGO_ENABLED=0 go test -run '^$$' -bench Start -benchtime 200x -timeout 1h ./tests/images -rootfs $(ROOTFS)

bench-workspace:
	CGO_ENABLED=0 go test -run '^$$' -bench Workspace -benchtime 20x ./tests/workspace

bench-network: build bin/runsc rootfs
	@for tool in runc iperf3 wrk curl; do command -v $$tool >/dev/null || { echo "make bench-network needs $$tool: apt-get install $$tool"; exit 1; }; done
	tests/yardstick/network --rootfs $(ROOTFS) --rounds $(ROUNDS) \
		'redoubt=$(CURDIR)/bin/redoubt --platform=$(PLATFORM)' runsc=$(CURDIR)/bin/runsc runc=runc

.PHONY: loupe surface-picture
loupe: build
	tests/loupe/run bin/redoubt bin/loupe

surface-picture:
	go test -count=1 ./tests/surface -run TestDrawThePicture -picture $(CURDIR)/docs/surface.png

test-cpython test-reports test-go: build rootfs
	$(CONFORM) --rootfs $(ROOTFS) $(@:test-%=%)

test-ltp: build rootfs
	$(CONFORM) --rootfs $(ROOTFS) --ltp '$(LTP)' --ltp-list '$(LTP_LIST)' ltp

.PHONY: apps-rootfs quick-apps-rootfs
apps-rootfs quick-apps-rootfs:
	tests/yardstick/make-apps-rootfs $(APPS_ROOTFS) $(findstring quick,$@)

test-apps test-quick-apps: test-%: build %-rootfs
	$(CONFORM) --rootfs $(APPS_ROOTFS) --verbose $(@:test-%=%)
