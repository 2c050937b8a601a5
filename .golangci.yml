version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    misspell:
      ignore-rules: [collapsers] # Hystrix's own word
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: disable # what virga generates must pass
    paths: ['\.pb\.go$'] # protoc's output is not ours to change
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
