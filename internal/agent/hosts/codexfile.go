package hosts

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// codexFile edits Codex's config.toml, a statement at a time, so that every
// other byte stays.
type codexFile struct{ command }

// Codex starts an MCP server with a few variables only, and hooks with all of
// them. Both must arrive at the same name, directory and config.
const codexEnvVars = `env_vars = ["XFER_DIR", "XFER_NAME", "XDG_CONFIG_HOME", "CODEX_HOME"]`

// releasedEnvVars is that line as the first release wrote it.
const releasedEnvVars = `env_vars = ["XFER_DIR", "XFER_NAME", "XDG_CONFIG_HOME"]`

// codexAllow lets our tools run unasked.
const codexAllowKey, codexAllow = "default_tools_approval_mode", "approve"

type codexServer struct {
	Command  string   `toml:"command"`
	Args     []string `toml:"args"`
	Approval string   `toml:"default_tools_approval_mode,omitempty"`
}

func (s codexServer) argv() []string {
	if s.Command == "" {
		return nil
	}
	return append([]string{s.Command}, s.Args...)
}

// A statement is a table header, a key with its value, or a line with neither.
type statement struct {
	text   string
	key    toml.Key // from the top of the file
	header bool
}

// under reports whether s is our table, or the given key in it, or below that.
func (s statement) under(key ...string) bool {
	prefix := append(toml.Key{"mcp_servers", product}, key...)
	return len(s.key) >= len(prefix) && slices.Equal(s.key[:len(prefix)], prefix)
}

// statements splits valid TOML. Each is the fewest lines that parse alone,
// which keeps a string or an array of several lines whole.
func statements(content []byte) (list []statement) {
	text, marked := strings.CutPrefix(string(content), bom)
	if marked {
		list = append(list, statement{text: bom})
	}
	var table toml.Key
	var s statement
	for line := range strings.Lines(text) {
		s.text += line
		meta, err := toml.Decode(s.text, &struct{}{})
		if err != nil {
			continue
		}
		if keys := meta.Keys(); len(keys) > 0 {
			if s.header = strings.HasPrefix(strings.TrimLeft(s.text, space), "["); s.header {
				table, s.key = keys[0], keys[0]
			} else {
				s.key = slices.Concat(table, keys[0])
			}
		}
		list, s = append(list, s), statement{}
	}
	return append(list, s)
}

func join(list []statement) string {
	var b strings.Builder
	for _, s := range list {
		b.WriteString(s.text)
	}
	return b.String()
}

// server returns our entry, which is zero if there is none.
func (codexFile) server(content []byte) (server codexServer, err error) {
	var config struct {
		Servers map[string]toml.Primitive `toml:"mcp_servers"`
	}
	meta, err := toml.Decode(string(content), &config)
	if entry, ok := config.Servers[product]; ok && err == nil {
		err = meta.PrimitiveDecode(entry, &server)
	}
	if err != nil {
		return server, fmt.Errorf("it is not a valid config (%w)", err)
	}
	return server, nil
}

func (f codexFile) add(content []byte) ([]byte, error) {
	if content != nil {
		content = bytes.Replace(content, []byte(releasedEnvVars), []byte(codexEnvVars), 1)
	}
	old, err := f.server(content)
	if err != nil {
		return nil, err
	}
	argv := f.over(old.argv(), "")
	want := codexServer{argv[0], argv[1:], old.Approval}
	if f.Allow {
		want.Approval = codexAllow
	}
	if slices.Equal(old.argv(), argv) && old.Approval == want.Approval {
		return content, nil
	}
	encoded, err := toml.Marshal(want)
	if err != nil {
		return nil, err
	}
	nl := newline(string(content))
	keys := strings.ReplaceAll(string(encoded), "\n", nl)

	list := statements(content)
	if slices.ContainsFunc(list, func(s statement) bool { return !s.header && s.key.String() == "mcp_servers" }) {
		return nil, errors.New("mcp_servers is an inline table, which cannot be added to; write each server as a [mcp_servers.NAME] table")
	}
	if i := slices.IndexFunc(list, func(s statement) bool { return s.header && s.under() && len(s.key) == 2 }); i >= 0 {
		list[i].text = strings.TrimRight(list[i].text, "\r\n") + nl + keys
		list = slices.DeleteFunc(list, func(s statement) bool { return s.under("command") || s.under("args") || s.under(codexAllowKey) })
		return []byte(join(list)), nil
	}
	text := join(slices.DeleteFunc(list, func(s statement) bool { return s.under() }))
	if text != "" {
		text += nl
	}
	return []byte(text + "[mcp_servers." + product + "]" + nl + keys + codexEnvVars + nl), nil
}

func (f codexFile) strip(content []byte) ([]byte, error) {
	if _, err := f.server(content); err != nil || content == nil {
		return content, err
	}
	var kept []statement
	for _, s := range statements(content) {
		if last := len(kept) - 1; !s.under() {
			kept = append(kept, s)
		} else if s.header && last >= 0 && strings.Trim(kept[last].text, space) == "" {
			kept = kept[:last] // the blank line that set the table apart
		}
	}
	return []byte(join(kept)), nil
}

func (f codexFile) inspect(content []byte, found *findings) error {
	server, err := f.server(content)
	if err != nil || server.Command == "" {
		found.lacks = true
		return err
	}
	found.add(parseEntry(server.argv(), f.subject))
	found.allowed = server.Approval == codexAllow
	for _, s := range statements(content) {
		if s.under() && len(s.key) > 2 && !slices.Contains([]string{"command", "args", "env_vars", codexAllowKey}, s.key[2]) {
			found.note(s.key[2])
		}
	}
	return nil
}
