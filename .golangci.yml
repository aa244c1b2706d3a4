version: "2"
run:
  build-tags: [kubectl, frameworks, scale, cluster, kueue, slurm, container, browser, release, laptop, faults, scenario, integration]
  timeout: 20m
linters:
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - modernize
    - nilerr
    - nilnil
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    modernize:
      disable: [stringsbuilder] # it flags every short message that is built in a loop
    lll:
      line-length: 140
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        only-the-control-plane-embeds-kubernetes:
          files: [$all, "!**/internal/local/controlplane/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: its Go API is not stable; only internal/local/controlplane uses it}
            - {pkg: go.etcd.io, desc: only internal/local/controlplane uses it}
        only-the-add-on-controller-links-helm:
          files: [$all, "!**/internal/controller/addon/**", "!**/cmd/regatta-addons/**"]
          deny:
            - {pkg: helm.sh, desc: only regatta-addons links it}
            - {pkg: github.com/regatta-ml/regatta/internal/controller/addon, desc: it links Helm}
        search-stands-alone:
          files: ["**/search/**"]
          list-mode: lax
          allow: [github.com/regatta-ml/regatta/search]
          deny:
            - {pkg: k8s.io, desc: search imports nothing from Kubernetes}
            - {pkg: sigs.k8s.io, desc: search imports nothing from Kubernetes}
            - {pkg: github.com/regatta-ml/regatta, desc: search is the bottom layer}
        public-packages:
          files: ["**/api/**", "**/client/**"]
          deny:
            - {pkg: github.com/regatta-ml/regatta/internal, desc: public packages import nothing internal}
        only-the-operator-imports-controllers:
          files: ["**/internal/**", "!**/internal/operator/**", "!**/internal/controller/trial/*/**"]
          deny:
            - {pkg: github.com/regatta-ml/regatta/internal/controller, desc: "move what is shared to render, metrics or kube"}
        executors:
          files: ["**/internal/controller/trial/*/**"]
          list-mode: lax
          allow: [github.com/regatta-ml/regatta/internal/controller/trial]
          deny:
            - {pkg: github.com/regatta-ml/regatta/internal/controller, desc: an executor knows only the Trial controller}
        only-the-local-cluster-imports-the-operator:
          files: ["**/internal/**", "!**/internal/local/cluster/**"]
          deny:
            - {pkg: github.com/regatta-ml/regatta/internal/operator, desc: it links every controller}
        controllers-and-libraries:
          files: ["**/internal/{controller,operator,render,metrics,kube,text,hpc,manifest,mpi,outputdir,codearchive,codeversion}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/regatta-ml/regatta/internal/controller/
            - github.com/regatta-ml/regatta/internal/render/
            - github.com/regatta-ml/regatta/internal/metrics/
            - github.com/regatta-ml/regatta/internal/kube/
            - github.com/regatta-ml/regatta/internal/text/
            - github.com/regatta-ml/regatta/internal/hpc/
            - github.com/regatta-ml/regatta/internal/manifest
            - github.com/regatta-ml/regatta/internal/mpi
            - github.com/regatta-ml/regatta/internal/outputdir
          deny:
            - {pkg: github.com/regatta-ml/regatta/internal, desc: controllers and their libraries know neither the clients nor the local cluster}
        local-node:
          files: ["**/internal/local/node/**"]
          list-mode: lax
          allow: [github.com/regatta-ml/regatta/internal/local, github.com/regatta-ml/regatta/internal/kube/, github.com/regatta-ml/regatta/internal/text/]
          deny:
            - {pkg: github.com/regatta-ml/regatta/internal, desc: the node learns about a pod from the annotations in kube/wellknown}
        trial-controller:
          files: ["**/internal/controller/trial/*.go"]
          deny:
            - {pkg: k8s.io/api/, desc: Jobs and pods belong to an Executor}
        only-the-command-line-has-commands:
          files: ["**/internal/**", "!**/internal/cli/**"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: the dashboard shares this code}
            - {pkg: github.com/regatta-ml/regatta/internal/cli, desc: the command line is the top layer}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Files that are older than this check are exempt from it.
      - linters: [lll]
        path-except: ^internal/(cli|codearchive|controller|dashboard|inspect|kube|local/node|metrics|operator|outputdir|render|submit|text|workload)/|^internal/hpc/(ehpcclient|safehttp|tfstate)/|^test/compare/
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/regatta-ml/regatta]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
