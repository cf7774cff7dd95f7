version: "2"
run:
  allow-serial-runners: true
linters:
  default: standard
  disable:
    - govet # `make lint` runs go vet itself.
  enable:
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
