#!/bin/sh
# Installs what the Mesh interop tests run into DIR: the Rivet engine in both
# supported lines, and rivetkit. Point XFER_TEST_RIVET at DIR afterwards.
# A second run does nothing. The versions match those in engine.go.
set -eu

if [ $# -ne 1 ]; then
	echo "usage: $0 DIR" >&2
	exit 2
fi

# add DIR PACKAGE
add() {
	if [ "$(cat "$1/.installed" 2>/dev/null)" = "$2" ]; then
		return
	fi
	mkdir -p "$1"
	echo '{"private": true}' >"$1/package.json"
	(cd "$1" && npm install --ignore-scripts --no-package-lock --no-audit --no-fund --save-exact --loglevel=error "$2")
	echo "$2" >"$1/.installed"
}

# rivetkit brings the engine of its own version.
add "$1/2.3.19" rivetkit@2.3.19
add "$1/3.1.1" @rivetkit/engine-cli@3.1.1
