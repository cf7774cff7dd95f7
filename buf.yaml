version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_ENUM
    - COMMENT_FIELD
  ignore_only:
    COMMENT_FIELD:
      - proto/reins/internal
breaking:
  use:
    - FILE
  # A snapshot carries the version of the fold, and one of another version is ignored.
  ignore:
    - proto/reins/internal/v1/state.proto
