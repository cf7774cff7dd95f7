# All but `race`, `examples`, `acp-client`, `projects` and those of the console need only Go, git and make. Tools are built from tools/ into bin/.
export CGO_ENABLED := 0

PACKAGES := ./... ./tests/...

.PHONY: examples acp-client build run test race lint generate check-generated console check-console test-console breaking projects bench eval soak chaos fuzz cluster dist clean

# -w leaves out what only a debugger reads, a fifth of the binary. Stack traces and profiles keep their names.
build:
	go build -ldflags=-w -o bin/reins ./services/cmd/reins

run: build
	@bin/reins chat --or-tour

# -count=1, because go test cannot see that the binary under test has changed. -vet=off, because
# `lint` vets, and each further pass takes half a minute from a cold cache.
test: build bin/buf bin/grpcurl
	REINS_BIN=$(CURDIR)/bin/reins go test -count=1 -vet=off -timeout 12m $(PACKAGES)
	go test -count=1 -vet=off -short ./services/session/internal/engine -network

# The race detector needs a C compiler.
race:
	CGO_ENABLED=1 go test -count=1 -vet=off -race -short ./services/session/... ./services/dispatch/...

# Real projects, whose dependencies are downloaded. PROJECTS=quick leaves out those that take minutes.
PROJECTS ?= all
projects: build bin/managers
	PATH="$$PATH:$(CURDIR)/bin/managers/node_modules/.bin:$(CURDIR)/bin/managers/python/bin" REINS_BIN=$(CURDIR)/bin/reins \
		go test -count=1 -timeout 30m ./tests -run RealProjects -projects $(PROJECTS)

bin/managers:
	npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts --prefix $@ pnpm@10 yarn@1 && \
		python3 -m venv $@/python && $@/python/bin/pip install --quiet uv pre-commit || { rm -rf $@; exit 1; }

# The clients in TypeScript and Python that tests run, which need Node, Python and their registries.
examples: bin/buf acp-client
	$(MAKE) -j2 -C examples

# The client, on the protocol's own SDK, that a test of `reins acp` runs. It needs Node.
acp-client: tests/acp/node_modules/.package-lock.json
	npm --prefix tests/acp run --silent build
	npm --prefix tests/acp run --silent lint

tests/acp/node_modules/.package-lock.json: tests/acp/package-lock.json
	cd tests/acp && npm ci --silent

lint: bin/buf bin/golangci-lint
	bin/buf lint
	bin/buf format --diff --exit-code
	go vet $(PACKAGES)
	bin/golangci-lint run $(PACKAGES)

generate: bin/buf bin/protoc-gen-go
	bin/buf format --write
	PATH="$(CURDIR)/bin:$$PATH" bin/buf generate
	bin/buf generate --template internal/apidoc/buf.gen.yaml

check-generated: generate
	@test -z "$$(git status --porcelain -- gen proto docs/api.md)" || \
		{ git status --short -- gen proto docs/api.md; echo 'Generated files are out of date: run make generate and commit.'; exit 1; }

# The console's built files are committed, so only those who change it, or a proto, need Node.
CONSOLE := services/console

console: bin/buf $(CONSOLE)/node_modules/.package-lock.json
	bin/buf generate --template $(CONSOLE)/buf.gen.yaml
	npm --prefix $(CONSOLE) run --silent build

check-console: console
	@test -z "$$(git status --porcelain -- $(CONSOLE)/dist $(CONSOLE)/src/gen)" || \
		{ git status --short -- $(CONSOLE); echo "The console's built files are out of date: run make console and commit."; exit 1; }
	npm --prefix $(CONSOLE) run --silent lint

# It needs chromium on PATH, or named by CHROMIUM.
test-console: build $(CONSOLE)/node_modules/.package-lock.json
	go build -o bin/issuer ./internal/issuertest/issuer
	npm --prefix $(CONSOLE) run --silent test -- $(TESTS)

$(CONSOLE)/node_modules/.package-lock.json: $(CONSOLE)/package-lock.json
	cd $(CONSOLE) && npm ci --silent

AGAINST ?= HEAD~1
breaking: bin/buf
	bin/buf breaking --against '.git#ref=$(AGAINST)'

bench: build
	go run ./tests/bench -reins bin/reins $(BENCH)

eval: build
	go run ./tests/eval -reins bin/reins -backend "$(BACKEND)" $(EVAL)

soak: build
	go run ./tests/bench -reins bin/reins -rows soak -duration 15m

chaos: build
	REINS_BIN=$(CURDIR)/bin/reins go test -count=1 -timeout 60m -v ./tests -run Chaos -chaos.faults 200

# `make test` runs each fuzz target on its seeds only.
FUZZTIME ?= 1m
fuzz:
	git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=: read -r file target; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$${target#func }\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit 1; done

cluster: build
	deploy/cluster

dist:
	scripts/dist

clean:
	rm -rf bin dist $(CONSOLE)/node_modules tests/acp/node_modules tests/acp/build

bin/protoc-gen-go: tools/protoc-gen/go.mod
	GOWORK=off GOBIN=$(CURDIR)/bin go -C tools/protoc-gen install tool

bin/%: tools/%/go.mod
	GOWORK=off GOBIN=$(CURDIR)/bin go -C tools/$* install tool
