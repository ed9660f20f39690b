package hosts

import (
	"crypto/sha256"
	"fmt"
	"unicode"

	"github.com/BurntSushi/toml"
)

func codexHindrances(u User, f folder, o Options) (warnings []Warning) {
	var config struct {
		Features map[string]toml.Primitive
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
	meta, _ := toml.Decode(string(content), &config) // Check reports a bad file
	off := func(enabled *bool) bool { return enabled != nil && !*enabled }
	if off(config.Servers[product].Enabled) {
		warnings = append(warnings, Warning{"our MCP server has enabled = false in " + path, "remove that line"})
	}
	for _, feature := range []string{"hooks", "codex_hooks"} {
		var enabled *bool
		if value, ok := config.Features[feature]; ok && meta.PrimitiveDecode(value, &enabled) == nil && off(enabled) {
			return append(warnings, Warning{fmt.Sprintf("features.%s is false in %s, which switches off notices", feature, path), "remove that line"})
		}
	}
	for key, hash := range codexHashes(u, f, o) {
		if state := config.Hooks.State[key]; off(state.Enabled) || state.Hash != hash {
			return append(warnings, Warning{"it skips hooks of ours that are not trusted or are switched off, so notices are missed",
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
	content, _ := read(f.path("hooks.json"))
	d, err := parseJSON(content)
	if err != nil {
		return nil
	}
	hashes := map[string]string{}
	for _, m := range o.Host.moments {
		for _, h := range groupedHooks(u.hook(o), 0).own(d, m.name) {
			var hook handler
			decode(h.value, &hook)
			event := snakeCase(m.name)
			sum := sha256.Sum256(object(setting(event, "event_name"), setting([]handler{hook}, "hooks")))
			hashes[fmt.Sprintf("%s:%s:%d:%d", f.path("hooks.json"), event, h.group, h.index)] = fmt.Sprintf("sha256:%x", sum)
		}
	}
	return hashes
}

func snakeCase(name string) string {
	var out []rune
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) {
			out = append(out, '_')
		}
		out = append(out, unicode.ToLower(r))
	}
	return string(out)
}
