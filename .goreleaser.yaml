version: 2
project_name: xfer-adapterd

before:
  hooks:
    - scripts/package-files build

builds:
  - &program
    id: xfer-adapterd
    binary: xfer-adapterd
    main: ./cmd/xfer-adapterd
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/xferadapterd/xfer-adapterd/internal/cli.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *program
    id: xfer
    binary: xfer
    main: ./cmd/xfer

archives:
  - formats: [tar.gz]
    files:
      - README.md
      - CHANGELOG.md
      - adapterd.toml.example
      - docs
      - { src: build/man/*, dst: man, strip_parent: true }
      - { src: build/completions, dst: completions }

nfpms:
  - formats: [deb]
    maintainer: Xferadapterd maintainers <maintainers@users.noreply.xferadapterd.example>
    section: utils
    description: |-
      hand tasks between coding agents and scripts
      Gives any agent or script a name, stores each task that it is sent, labels
      who really sent it, and brings the answer back.
    suggests: [git, openssh-client]
    contents:
      - { src: build/man/*, dst: /usr/share/man/man1/ }
      - { src: build/completions/bash/*, dst: /usr/share/bash-completion/completions/ }
      - { src: build/completions/zsh/*, dst: /usr/share/zsh/vendor-completions/ }
      - { src: build/completions/fish/*, dst: /usr/share/fish/vendor_completions.d/ }
      - { src: CHANGELOG.md, dst: /usr/share/doc/xfer-adapterd/CHANGELOG.md }
      - { src: adapterd.toml.example, dst: /usr/share/doc/xfer-adapterd/examples/adapterd.toml.example }

# Named here so that a clone without a GitHub remote can build packages.
release:
  github: { owner: xferadapterd, name: xfer-adapterd }
