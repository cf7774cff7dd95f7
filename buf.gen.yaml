version: v2
clean: true
plugins:
  - local: protoc-gen-go
    out: gen
    opt: module=github.com/reins/reins/gen
  - local: protoc-gen-go-grpc
    out: gen
    opt: module=github.com/reins/reins/gen
