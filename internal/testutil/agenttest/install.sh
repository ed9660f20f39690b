#!/bin/sh
# Installs the agent hosts that the tests run into DIR, one folder each. Point
# XFER_TEST_AGENTS at DIR afterwards. A second run does nothing. It installs
# Claude Code and Codex, and with XFER_TEST_ALL_HOSTS set, the other four too.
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
	rm -rf "$1"
	mkdir -p "$1"
	echo '{"private": true}' >"$1/package.json"
	(cd "$1" && npm install --ignore-scripts --no-package-lock --no-audit --no-fund --save-exact --loglevel=error "$2")
	echo "$2" >"$1/.installed"
}

# link NAME PATTERN puts the first match in DIR/bin. Packages' own scripts do not
# run, so where one would copy a platform's binary into place, we link to that.
link() {
	name=$1
	shift
	test -x "$1"
	[ "$(readlink "bin/$name")" = "../$1" ] || ln -sf "../$1" "bin/$name"
}

mkdir -p "$1/bin"
cd "$1"
add claude @anthropic-ai/claude-code@2.1.358
add claude-acp @agentclientprotocol/claude-agent-acp@0.101.0
add codex @openai/codex@0.177.3
add codex-acp @agentclientprotocol/codex-acp@2.13.0
link claude claude/node_modules/@anthropic-ai/claude-code-*/claude
link claude-agent-acp claude-acp/node_modules/.bin/claude-agent-acp
link codex codex/node_modules/.bin/codex
link codex-acp codex-acp/node_modules/.bin/codex-acp
[ -n "${XFER_TEST_ALL_HOSTS:-}" ] || exit 0

add opencode opencode-ai@1.19.5
add gemini @google/gemini-cli@0.72.0
add qwen @qwen-code/qwen-code@0.24.4
add copilot @github/copilot@1.0.102
link opencode opencode/node_modules/opencode-*-*/bin/opencode
link gemini gemini/node_modules/.bin/gemini
link qwen qwen/node_modules/.bin/qwen
link copilot copilot/node_modules/.bin/copilot
