version: "2"

run:
  timeout: 20m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - funlen
    - gocheckcompilerdirectives
    - godox
    - intrange
    - misspell
    - nolintlint
    - nosprintfhostport
    - revive
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        real-api-server:
          deny:
            - pkg: sigs.k8s.io/controller-runtime/pkg/client/fake
              desc: test against a real API server, with test/controlplane
            - pkg: k8s.io/client-go/kubernetes/fake
              desc: test against a real API server, with test/controlplane
        # The rules below hold the layers apart. Tests may import anything.
        api:
          files: ["${base-path}/api/**", "!$test"]
          deny:
            - pkg: github.com/waybill-dev/waybill
              desc: the API imports nothing of ours
        no-client:
          files:
            - ${base-path}/bundle/**
            - ${base-path}/catalog/**
            - ${base-path}/resolver/**
            - ${base-path}/internal/plan/**
            - ${base-path}/internal/release/**
            - "!$test"
          list-mode: lax
          allow:
            - k8s.io/client-go/kubernetes/scheme # only types
          # depguard sees only direct imports, so our own packages that hold a client are listed too.
          deny:
            - pkg: k8s.io/client-go
              desc: &pure this package takes values and returns values, with no Kubernetes client
            - {pkg: k8s.io/apiextensions-apiserver/pkg/client, desc: *pure}
            - {pkg: sigs.k8s.io/controller-runtime, desc: *pure}
            - {pkg: github.com/waybill-dev/waybill/controllers, desc: *pure}
            - {pkg: github.com/waybill-dev/waybill/internal/cli, desc: *pure}
            - {pkg: github.com/waybill-dev/waybill/internal/observe, desc: *pure}
            - {pkg: github.com/waybill-dev/waybill/internal/rollout, desc: *pure}
            - {pkg: github.com/waybill-dev/waybill/internal/source, desc: *pure}
        catalog-reconciler:
          files: ["${base-path}/controllers/internal/catalog/**", "!$test"]
          deny:
            - pkg: github.com/waybill-dev/waybill/controllers/internal/operator
              desc: &apart reconcilers talk to each other only through the API
            - {pkg: github.com/waybill-dev/waybill/controllers/internal/bundledeployment, desc: *apart}
        operator-reconciler:
          files: ["${base-path}/controllers/internal/operator/**", "!$test"]
          deny:
            - {pkg: github.com/waybill-dev/waybill/controllers/internal/catalog, desc: *apart}
            - {pkg: github.com/waybill-dev/waybill/controllers/internal/bundledeployment, desc: *apart}
        bundledeployment-reconciler:
          files: ["${base-path}/controllers/internal/bundledeployment/**", "!$test"]
          deny:
            - {pkg: github.com/waybill-dev/waybill/controllers/internal/catalog, desc: *apart}
            - {pkg: github.com/waybill-dev/waybill/controllers/internal/operator, desc: *apart}
        content:
          files: ["${base-path}/internal/source/**", "${base-path}/internal/chart/**", "!$test"]
          deny:
            - pkg: github.com/waybill-dev/waybill/internal/rollout
              desc: what loads or renders content does not apply it
        rollout:
          files: ["${base-path}/internal/rollout/**", "!$test"]
          deny:
            - pkg: github.com/waybill-dev/waybill/internal/source
              desc: a rollout is given its objects, and loads none
            - pkg: github.com/waybill-dev/waybill/internal/plan
              desc: a rollout knows nothing of Operators
        commands:
          files: ["${base-path}/internal/cli/**", "!$test"]
          deny:
            - pkg: github.com/waybill-dev/waybill/controllers/internal
              desc: commands use only controllers.Run and its Options
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    funlen:
      lines: 70
      statements: -1
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unused-parameter
        - name: var-naming
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [funlen, bodyclose]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/waybill-dev/waybill]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
