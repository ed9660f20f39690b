name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # the compatibility tests build the released commit
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false # the cache below holds Go's, and is renewed by every run
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/cache
          key: linux-${{ hashFiles('go.sum', '.ci/run') }}-${{ github.sha }}
          restore-keys: linux-${{ hashFiles('go.sum', '.ci/run') }}-
      # The script installs packages, and the systemd tests make namespaces.
      - name: Run .ci/run as root
        run: |
          cache=$RUNNER_TEMP/cache
          sudo mkdir -p "$cache"
          sudo chown -R root "$cache"
          trap 'sudo chown -R "$USER" "$cache"' EXIT # so that it can be saved
          sudo -H git config --global --add safe.directory "$GITHUB_WORKSPACE"
          sudo -H env "PATH=$PATH" "XFER_CI_TOOLS=$cache/tools" "GOCACHE=$cache/go-build" \
            "GOMODCACHE=$cache/go-mod" "npm_config_cache=$cache/npm" .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # the compatibility tests build the released commit
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # With CI set, a test that needs another program fails instead of skipping.
      - run: env -u CI scripts/test
