version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_ENUM
breaking:
  use:
    - FILE
  # A snapshot carries the version of the fold, and one of another version is ignored.
  ignore:
    - proto/reins/internal/v1/state.proto
