# Only Go is needed, except that lint needs golangci-lint, generate needs
# protoc, and RACE=1 needs a C compiler.

FUZZTIME ?= 1m

# Quire uses no cgo. Only the race detector does.
export CGO_ENABLED := $(if $(filter 1,$(RACE)),1,0)
race := $(if $(filter 1,$(RACE)),-race)

.PHONY: build run test lint generate fuzz bench bench-publish crash compaction sim chaos compat compat-quick differential docker-test

build:
	go build -trimpath -o bin/quire ./cmd/quire

# make run ARGS='--data-dir /tmp/quire'
run: build
	bin/quire serve $(ARGS)

# Archives, Debian packages and checksums. Fewer: make dist PLATFORMS=linux/amd64 VERSION=v1.2.3
DIST ?= dist
.PHONY: dist install-test
dist:
	go run ./deploy/dist -out '$(DIST)' -version '$(VERSION)' -platforms '$(PLATFORMS)'

# Installs the last commit in each way that docs/install.md gives. Needs Linux, root and kcat. It takes PLATFORMS too.
install-test:
	go test -count 1 -timeout 60m -v ./integration/install -install -platforms '$(PLATFORMS)'

# make test RACE=1 adds the race detector. make lint runs go vet.
test:
	go test -vet=off $(race) -timeout $(if $(race),20m,10m) ./...

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt on:" $$unformatted; exit 1; }
	go vet ./...
	golangci-lint run
	go -C integration/compat vet ./...
	cd integration/compat && golangci-lint run

# Compiles everything a second time, so it is apart from lint.
.PHONY: vet-macos
vet-macos:
	GOOS=darwin go vet ./...

generate:
	protoc --plugin=protoc-gen-go=$$(go tool -n protoc-gen-go) --go_out=. --go_opt=paths=source_relative \
		--plugin=protoc-gen-connect-go=$$(go tool -n protoc-gen-connect-go) --connect-go_out=. --connect-go_opt=paths=source_relative \
		$$(find . -name '*.proto' | cut -c 3- | sort)
	go generate ./...

# Adds what is new in the public surface to promises/, and never removes a line: see docs/promises.md.
.PHONY: promises promises-anew
promises:
	RECORD_PROMISES=1 go test -vet=off -count 1 -run '^TestPromised|^TestRunningNodes$$/promises' \
		$$(grep -rl --include='*_test.go' 'promise\.Check(' cmd deploy integration internal | sed 's|^|./|; s|/[^/]*$$||' | sort -u)

# Writes the lists from nothing, which is allowed only before the first release.
promises-anew:
	@test ! -e promises/RELEASES || { echo "what is in promises/ has been released: use make promises, which only adds"; exit 1; }
	rm -f promises/*.txt
	mkdir -p promises
	$(MAKE) promises

# Runs each fuzz target in turn: make fuzz FUZZTIME=10m
fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' $$file); do \
			echo "$$target in $$(dirname $$file)"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s $$(dirname $$file); \
		done; \
	done

# Compares Quire with Apache Kafka. Needs Linux, Java and Maven.
# One workload: make bench BENCH=Latency. Quickly: BENCH_ROUNDS=1 BENCH_ONLY=Quire
BENCH ?= .
bench:
	$(if $(filter .,$(BENCH)),rm -f bin/bench.json)
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 2h ./integration/bench

# Puts the results of make bench in docs/performance.md, and draws their chart.
bench-publish:
	go run ./integration/bench/publish

# The crash tests at length: make crash CRASH_SEED=7
crash:
	CRASH_COUNT=$${CRASH_COUNT:-300} go test $(race) -count 1 -timeout 60m -v ./integration/crash

# Faults during compaction at length: make compaction COMPACTION_SEED=7
compaction:
	COMPACTION_COUNT=$${COMPACTION_COUNT:-60} go test $(race) -count 1 -timeout 60m -v -run Faults ./integration/compaction

# Tiered topics of many times the disk, and 10,000 partitions that share objects.
.PHONY: tiering-large
tiering-large:
	TIERING_LARGE=1 TIERING_PARTITIONS=10000 go test $(race) -count 1 -timeout 30m -v -run 'TestLarge|NothingOfS3' ./integration/tiering

# Adds a set of stored data for make test to open from then on. Needs Linux: make stored-set SET=v1.2.0
.PHONY: stored-set
stored-set:
	$(if $(SET),,$(error name the set after its release: make stored-set SET=v1.2.0))
	go test -vet=off -count 1 -timeout 10m -v -run TestWriteSet ./integration/stored -write '$(SET)'

# The simulation at length. One seed prints its trace: make sim SIM_SEED=7 SIM_COUNT=1
sim:
	GOGC=800 SIM_COUNT=$${SIM_COUNT:-100000} go test -count 1 -timeout 60m -v -run NoSeed ./internal/ledger/bookie/internal/simulation

# The chaos test at length: make chaos CHAOS_SEED=7 CHAOS_COUNT=50
# On one cluster, whose memory, goroutines, files and disks must level off: make chaos CHAOS_FOR=30m
chaos:
	CHAOS_COUNT=$${CHAOS_COUNT:-200} go test $(race) -count 1 -timeout 3h -v ./integration/chaos

# Outside clients, tools and applications, which the tests install. Needs Java,
# Maven, Python and Node.js. One part: make compat COMPAT='./clients -run /sarama'
COMPAT ?= ./...
compat:
	go -C integration/compat test -count 1 -p 1 -timeout 2h $(COMPAT)
	$(if $(filter ./...,$(COMPAT)),DIFF_COUNT=$${DIFF_COUNT:-200} $(MAKE) differential)

# The same with less load, as CI runs it.
compat-quick:
	go -C integration/compat test -count 1 -p 1 -timeout 30m $(COMPAT) -short
	$(if $(filter ./...,$(COMPAT)),$(MAKE) differential)

# Compares Quire's replies with Apache Kafka's. Needs Java and Maven.
# At length: make differential DIFF_SEED=100 DIFF_COUNT=500
differential:
	go test $(race) -count 1 -parallel 4 -timeout 3h $(if $(DIFF_TRACE),-v) -run 'AsKafkaDoes$(DIFF_RUN)' ./integration/differential -kafka

# Builds the image and runs it, alone and with compose, on a Docker engine of
# its own. Needs Linux and root: see docs/docker.md.
docker-test:
	integration/docker/with-engine integration/docker/check

# Runs the Helm chart on a Kubernetes cluster of its own. Needs Linux and root: see docs/testing.md.
.PHONY: kubernetes-test
kubernetes-test:
	integration/docker/with-engine integration/kubernetes/with-cluster integration/kubernetes/check
