package hosts

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

func codexHindrances(u User, f folder, o Options) (warnings []Warning) {
	var config struct {
		Features map[string]any                     // Not every feature is a boolean.
		Servers  map[string]struct{ Enabled *bool } `toml:"mcp_servers"`
		Hooks    struct {
			State map[string]struct {
				Enabled *bool
				Hash    string `toml:"trusted_hash"`
			}
		}
	}
	path := f.path("config.toml")
	content, _ := read(path)
	_ = toml.Unmarshal(content, &config) // Check reports a bad file
	off := func(enabled *bool) bool { return enabled != nil && !*enabled }
	if off(config.Servers[product].Enabled) {
		warnings = append(warnings, Warning{"our MCP server has enabled = false in " + path, "remove that line"})
	}
	for _, feature := range []string{"hooks", "codex_hooks"} {
		if config.Features[feature] == false {
			return append(warnings, Warning{fmt.Sprintf("features.%s is false in %s, which switches off notices", feature, path), "remove that line"})
		}
	}
	for key, hash := range codexHashes(u, f, o) {
		if state := config.Hooks.State[key]; off(state.Enabled) || state.Hash != hash {
			return append(warnings, Warning{"it skips our hooks, because they are not trusted or are switched off, so the agent gets no notices",
				"start codex, and trust the hooks when it asks, or in /hooks"})
		}
	}
	return warnings
}

// codexHashes returns, for each hook of ours, the key and the hash under which
// Codex records that the user trusts it.
func codexHashes(u User, f folder, o Options) map[string]string {
	type handler struct { // Codex hashes keys in this order
		Async   bool   `json:"async"`
		Command string `json:"command"`
		Status  string `json:"statusMessage,omitempty"`
		Timeout int    `json:"timeout"`
		Type    string `json:"type"`
	}
	d := readJSON(f.path("hooks.json"))
	wordStart := regexp.MustCompile(`\B[A-Z]`)
	hashes := map[string]string{}
	for _, m := range o.Host.moments {
		for _, h := range groupedHooks(u.hook(o), 0).own(d, m.name) {
			var hook handler
			decode(h.value, &hook)
			event := strings.ToLower(wordStart.ReplaceAllString(m.name, "_$0")) // SessionStart becomes session_start.
			sum := sha256.Sum256(object(setting(event, "event_name"), setting([]handler{hook}, "hooks")))
			hashes[fmt.Sprintf("%s:%s:%d:%d", f.path("hooks.json"), event, h.group, h.index)] = fmt.Sprintf("sha256:%x", sum)
		}
	}
	return hashes
}

// codexMovedHooks returns a note if removing our hooks changes the position of one of the user's hooks. Codex ties
// its trust in a hook to that position.
func codexMovedHooks(u User, o Options) []string {
	path := codexFolder(u).path("hooks.json")
	d := readJSON(path)
	var events []string
	for _, event := range items(d.get("hooks")) {
		own := groupedHooks(u.hook(o), 0).own(d, event.key)
		// Removing hooks that are last in their list moves nothing.
		if slices.ContainsFunc(own, func(h ownHook) bool {
			siblings := items(h.container)
			last := siblings[len(siblings)-1].value
			return h.rest() == "" && !slices.ContainsFunc(own, func(other ownHook) bool { return other.item == last })
		}) {
			events = append(events, event.key)
		}
	}
	if events == nil {
		return nil
	}
	return []string{inert.Line("Your own hooks for " + strings.Join(events, ", ") + " have moved up in " + path +
		". Codex skips them until you trust them again: start codex, and trust the hooks when it asks, or in /hooks.")}
}
