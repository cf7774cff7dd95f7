# Run from the repository's top, by `make console`.
version: v2
clean: true
inputs:
  - directory: proto
    paths:
      - proto/reins/v1
plugins:
  - local: services/console/node_modules/.bin/protoc-gen-es
    out: services/console/src/gen
    opt: target=ts
