package hosts

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// codexFile edits Codex's config.toml, a statement at a time, so that every
// other byte stays.
type codexFile struct{ command }

// codexEnvVars are the variables that Codex must pass to our MCP server, which otherwise gets only a few. Hooks
// get the whole environment, and the server must find the same name, directory and config as they do. A link that
// the server starts needs the ssh-agent.
var codexEnvVars = []string{"XFER_DIR", "XFER_NAME", "XDG_CONFIG_HOME", "CODEX_HOME", "SSH_AUTH_SOCK"}

// Setting codexAllowKey to codexAllow lets our tools run without a prompt.
const codexAllowKey, codexAllow = "default_tools_approval_mode", "approve"

type codexServer struct {
	Command  string   `toml:"command,omitempty"`
	Args     []string `toml:"args,omitempty"`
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
	key    toml.Key // the full key, including its table
	header bool
}

// under reports whether s is our table, or the given key in it, or below that.
func (s statement) under(key ...string) bool {
	prefix := append(toml.Key{"mcp_servers", product}, key...)
	return len(s.key) >= len(prefix) && slices.Equal(s.key[:len(prefix)], prefix)
}

// statements splits valid TOML into statements. Each is the shortest run of lines that parses on its own, which
// keeps a multi-line string or array in one piece.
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
	old, err := f.server(content)
	if err != nil {
		return nil, err
	}
	list, nl := statements(content), newline(string(content))
	if slices.ContainsFunc(list, func(s statement) bool { return !s.header && s.key.String() == "mcp_servers" }) {
		return nil, errors.New("mcp_servers is an inline table, which cannot be added to; write each server as a [mcp_servers.NAME] table")
	}
	argv, approval := f.over(old.argv(), ""), old.Approval
	if f.Allow {
		approval = codexAllow
	}
	if !slices.ContainsFunc(list, statement.isOurHeader) {
		if slices.Equal(old.argv(), argv) && old.Approval == approval { // The user has written our entry in another form.
			return content, nil
		}
		text := join(slices.DeleteFunc(list, func(s statement) bool { return s.under() }))
		if text != "" {
			text += nl
		}
		list, old = statements([]byte(text+"[mcp_servers."+product+"]"+nl)), codexServer{}
	}

	// A missing key is inserted right below the header, so the keys end up in the reverse of the order here.
	list = withEnvVars(list, nl)
	if old.Approval != approval {
		list = withKey(list, codexAllowKey, codexServer{Approval: approval}.encode(), nl)
	}
	if !slices.Equal(old.Args, argv[1:]) {
		list = withKey(list, "args", codexServer{Args: argv[1:]}.encode(), nl)
	}
	if old.Command != argv[0] {
		list = withKey(list, "command", codexServer{Command: argv[0]}.encode(), nl)
	}
	return []byte(join(list)), nil
}

// encode returns the keys of s that are set, with no final line break.
func (s codexServer) encode() string {
	text, _ := toml.Marshal(s) // cannot fail: it holds only strings
	return strings.TrimSpace(string(text))
}

func (s statement) isOurHeader() bool { return s.header && s.under() && len(s.key) == 2 }

// withKey returns list with line as the statement for key in our table. If it replaces a statement, it keeps that
// statement's comments.
func withKey(list []statement, key, line, nl string) []statement {
	if i := slices.IndexFunc(list, func(s statement) bool { return s.under(key) }); i >= 0 {
		list[i].text = strings.Join(append([]string{line}, list[i].comments()...), " ") + nl
		return list
	}
	i := slices.IndexFunc(list, statement.isOurHeader)
	list[i].text = strings.TrimRight(list[i].text, "\r\n") + nl
	return slices.Insert(list, i+1, statement{text: line + nl, key: toml.Key{"mcp_servers", product, key}})
}

// withEnvVars adds any missing codexEnvVars to env_vars in our table, and keeps the user's own.
func withEnvVars(list []statement, nl string) []statement {
	missing := `"` + strings.Join(missingEnvVars(list), `", "`) + `"`
	switch i := slices.IndexFunc(list, func(s statement) bool { return s.under("env_vars") }); {
	case i < 0:
		return withKey(list, "env_vars", "env_vars = ["+missing+"]", nl)
	case missing != `""`:
		list[i].text = strings.Replace(list[i].text, "[", "["+missing+", ", 1)
	}
	return list
}

func missingEnvVars(list []statement) []string {
	return slices.DeleteFunc(slices.Clone(codexEnvVars), func(name string) bool {
		return slices.ContainsFunc(list, func(s statement) bool { return s.under("env_vars") && strings.Contains(s.text, name) })
	})
}

// stringOrComment matches a TOML string on one line, or a comment.
const stringOrComment = `"(\\.|[^"\\])*"|'[^']*'|#.*`

// comments returns the comments in s. It assumes that s has no multi-line string.
func (s statement) comments() (found []string) {
	for _, match := range regexp.MustCompile(stringOrComment).FindAllString(s.text, -1) {
		if match[0] == '#' {
			found = append(found, strings.TrimSpace(match))
		}
	}
	return found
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

func (f codexFile) inspect(content []byte) (found findings, err error) {
	server, err := f.server(content)
	if err != nil || server.Command == "" {
		return findings{lacks: true}, err
	}
	found.add(parseEntry(server.argv(), f.subject))
	found.allowed = server.Approval == codexAllow
	list := statements(content)
	found.dated = slices.ContainsFunc(list, statement.isOurHeader) && len(missingEnvVars(list)) > 0
	for _, s := range list {
		if s.under() && len(s.comments()) > 0 {
			found.note("a comment") // Its text could be a secret.
		}
		if s.under() && len(s.key) > 2 && !slices.Contains([]string{"command", "args", "env_vars", codexAllowKey}, s.key[2]) {
			found.note(s.key[2])
		}
	}
	return found, nil
}
