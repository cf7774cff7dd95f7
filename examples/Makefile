# Installs the examples' dependencies, generates their clients from ../proto, and checks them.
# It needs Node 20.19, Python 3.10 and buf, which `make examples` in the top folder builds.
PROTOS := $(wildcard ../proto/reins/v1/*.proto)

.PHONY: all typescript python
all: typescript python

typescript: typescript/node_modules/.package-lock.json
	cd typescript && PATH="$(CURDIR)/../bin:$$PATH" npm run --silent build && npm run --silent lint

typescript/node_modules/.package-lock.json: typescript/package-lock.json
	cd typescript && npm ci --silent

python: python/.venv/installed
	cd python && PATH="$$PWD/.venv/bin:$$PATH" && \
		python -m grpc_tools.protoc -I ../../proto --python_out=. --grpc_python_out=. --mypy_out=quiet:. --mypy_grpc_out=quiet:. $(PROTOS:%=../%) && \
		ruff check --quiet && ruff format --check --quiet && mypy

python/.venv/installed: python/requirements.txt python/requirements-dev.txt
	python3 -m venv python/.venv
	python/.venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r python/requirements-dev.txt
	touch $@
