package hosts

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

// awkward stays one word only if it is quoted properly.
const awkward = `it's "a" $(b) \ & #交`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o750)); err != nil {
		t.Fatal(err)
	}
}

// newUser returns a user with the given files at home, and a binary elsewhere
// that prints its arguments.
func newUser(t *testing.T, files map[string]string) User {
	t.Helper()
	u := User{Home: t.TempDir(), Executable: filepath.Join(t.TempDir(), named(Gemini), product)}
	write(t, u.Executable, "#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
	for name, content := range files {
		write(t, filepath.Join(u.Home, name), content)
	}
	return u
}

func (u User) file(name string) string {
	return string(must(os.ReadFile(filepath.Join(u.Home, name))))
}

// snapshot describes everything under dir: modes, links and contents.
func snapshot(dir string) map[string]string {
	all := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		link, _ := os.Readlink(path)
		all[strings.TrimPrefix(path, dir)] = must(entry.Info()).Mode().String() + link + " " + string(content)
		return nil
	})
	return all
}

func wantSnapshot(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if got := snapshot(dir); !maps.Equal(got, want) {
		t.Errorf("the directory holds\n%q\nwant\n%q", got, want)
	}
}

func apply(plan *Plan, err error) *Plan { return must(plan, must(plan, err).Apply()) }

// named returns as much of awkward as host can take.
func named(host *Host) string {
	if len(host.expands) > 0 {
		return strings.ReplaceAll(awkward, "$", "")
	}
	return awkward
}

// state returns "absent", "installed", or the fault that Check finds and its fix.
func (u User) state(host *Host) string {
	if !slices.Contains(u.InstalledHosts(), host) {
		return "absent"
	}
	if fault, _ := u.Check(host); fault != nil {
		return fault.Problem + "; " + fault.Fix
	}
	return "installed"
}

func (u User) backup(name string) string {
	return u.file(".local/state/xfer-adapterd/backups/home/" + name)
}

const foreignHooks = `{
	// my settings
	"model": "opus",
	"hooks": {
		"Stop": [
			{"hooks": [{"type": "command", "command": "other-tool hook --host claude"}]} // keep me
		],
		"stop": [{"command": "say done"},],
		"SessionStart": []
	},
}`

const foreignTOML = `# my config
model = "o3"
instructions = """
[mcp_servers.xfer-adapterd]
"""

[mcp_servers.other] # keep me
command = "other"
args = [
  ["nested"],
]`

func everyFile(jsonText, tomlText string) map[string]string {
	return map[string]string{
		".claude.json": jsonText, ".claude/settings.json": jsonText,
		".codex/config.toml": tomlText, ".codex/hooks.json": jsonText,
		".cursor/mcp.json": jsonText, ".cursor/hooks.json": jsonText,
		".config/opencode/opencode.jsonc": jsonText,
		".gemini/settings.json":           jsonText, ".qwen/settings.json": jsonText, ".copilot/mcp-config.json": jsonText,
	}
}

func TestInstall_IsIdempotentAndUninstallUndoesIt(t *testing.T) {
	windows := strings.NewReplacer("\n", "\r\n")
	for name, files := range map[string]map[string]string{
		"empty home":     nil,
		"empty files":    everyFile("", ""),
		"empty sections": everyFile(`{"hooks":{},"mcpServers":{ },"mcp":{},"permissions":{"allow":[]}} // end`, "[mcp_servers]\n"),
		"foreign":        everyFile(foreignHooks, foreignTOML),
		"BOM and CRLF":   everyFile(bom+windows.Replace(foreignHooks), bom+windows.Replace(foreignTOML)),
		"foreign skill":  {".agents/skills/xfer-adapterd/SKILL.md": "mine", ".claude/skills/xfer-adapterd/notes.md": "mine"},
	} {
		for _, host := range All() {
			t.Run(name+"/"+host.Name, func(t *testing.T) {
				u := newUser(t, files)
				original := snapshot(u.Home)
				plan := must(u.Install(Options{Host: host}))
				wantSnapshot(t, u.Home, original)
				apply(plan, nil)
				if got := u.state(host); got != "installed" {
					t.Errorf("after\n%sCheck = %+v", plan, got)
				}
				if again := must(u.Install(Options{Host: host})); again.Changed() {
					t.Errorf("a second install plans\n%s", again)
				}
				apply(u.Install(Options{host, named(host), "/" + named(host), true}))
				apply(u.Uninstall(host))
				wantSnapshot(t, u.Home, original)
				if got := u.state(host); got != "absent" || must(u.Uninstall(host)).Changed() {
					t.Errorf("after uninstalling, Check = %+v, or there is more to remove", got)
				}
			})
		}
	}
}

func TestUninstall_KeepsLaterEdits(t *testing.T) {
	files := everyFile(strings.Replace(foreignHooks, `"SessionStart": []`, `"Other": [1]`, 1), foreignTOML+"\n")
	files[".cursor/hooks.json"] = `{"version": 1, "model": "opus", "hooks": {}}`
	u := newUser(t, files)
	edit := strings.NewReplacer(`"opus"`, `"sonnet"`, `"o3"`, `"o4"`).Replace
	for _, host := range All() {
		apply(u.Install(Options{Host: host}))
	}
	for name := range files {
		write(t, filepath.Join(u.Home, name), edit(u.file(name)))
	}
	for _, host := range All() {
		apply(u.Uninstall(host))
	}
	for name, content := range files {
		if got := u.file(name); got != edit(content) || u.backup(name) != content {
			t.Errorf("%s is\n%s\nwant\n%s\nand its backup unchanged", name, got, edit(content))
		}
	}
}

func TestInstall_KeepsALinkedFileAndItsLayout(t *testing.T) {
	u := newUser(t, map[string]string{
		"dotfiles/hooks.json": "{\n\t\"version\": 1,\n\t\"hooks\": {\n\t\t\"stop\": [\n\t\t\t{\"command\": \"say\"} // mine\n\t\t]\n\t}\n}\n",
		".cursor/mcp.json":    "{}",
	})
	u.Executable = "/bin/xfer-adapterd"
	if err := os.Symlink("../dotfiles/hooks.json", u.Home+"/.cursor/hooks.json"); err != nil {
		t.Fatal(err)
	}
	original := snapshot(u.Home)
	apply(u.Install(Options{Host: Cursor}))
	apply(u.Install(Options{Host: Cursor}))
	const want = `{
	"version": 1,
	"hooks": {
		"stop": [
			{"command": "say"}, // mine
			{
				"command": "/bin/xfer-adapterd hook --host cursor",
				"timeout": 10,
				"loop_limit": null
			}
		],
		"sessionStart": [
			{
				"command": "/bin/xfer-adapterd hook --host cursor",
				"timeout": 10
			}
		],
`
	mode, _, _ := strings.Cut(original["/dotfiles/hooks.json"], " ")
	if got := snapshot(u.Home)["/dotfiles/hooks.json"]; !strings.HasPrefix(got, mode+" "+want) {
		t.Errorf("the link's target is\n%s\nwant\n%s %s", got, mode, want)
	}
	apply(u.Uninstall(Cursor))
	wantSnapshot(t, u.Home, original)
}

func TestInstall_EntriesRunOurBinaryWithWholeWords(t *testing.T) {
	u := newUser(t, nil)
	for _, host := range All() {
		apply(u.Install(Options{host, named(host), "/" + named(host), true}))
	}
	argv := func(subcommand string, host *Host) []string {
		return []string{u.Executable, subcommand, "--host", host.Name, "--name", awkward, "--dir", "/" + awkward}
	}
	var claude, cursor struct{ MCPServers map[string]codexServer }
	var opencode struct {
		MCP map[string]struct{ Command []string }
	}
	var codex struct {
		Servers map[string]codexServer `toml:"mcp_servers"`
	}
	var settings struct {
		Hooks map[string][]struct {
			Hooks []struct {
				Command     string
				AsyncRewake bool
			}
		}
	}
	if err := errors.Join(
		json.Unmarshal([]byte(u.file(".claude.json")), &claude),
		json.Unmarshal([]byte(u.file(".claude/settings.json")), &settings),
		json.Unmarshal([]byte(u.file(".cursor/mcp.json")), &cursor),
		json.Unmarshal([]byte(u.file(".config/opencode/opencode.json")), &opencode),
		toml.Unmarshal([]byte(u.file(".codex/config.toml")), &codex),
	); err != nil {
		t.Fatal(err)
	}
	flat := func(s codexServer) []string { return append([]string{s.Command}, s.Args...) }
	for host, got := range map[*Host][]string{
		Claude: flat(claude.MCPServers[product]), Cursor: flat(cursor.MCPServers[product]),
		Codex: flat(codex.Servers[product]), Opencode: opencode.MCP[product].Command,
	} {
		if !slices.Equal(got, argv("mcp", host)) {
			t.Errorf("%s runs %q, want %q", host, got, argv("mcp", host))
		}
	}
	want := strings.Join(argv("hook", Claude)[1:], "\n") + "\n"
	stop := settings.Hooks["Stop"][0].Hooks
	for i, want := range []string{want, want + "--wait\n8h\n"} {
		if got := must(exec.Command("sh", "-c", stop[i].Command).Output()); string(got) != want || stop[i].AsyncRewake != (i == 1) {
			t.Errorf("%+v got the arguments %q, want %q", stop[i], got, want)
		}
	}
}

func TestInstall_KeepsWhatTheUserAddedToOurEntries(t *testing.T) {
	u := newUser(t, map[string]string{
		".codex/config.toml": "[mcp_servers.'xfer-adapterd']\ncommand = '/old'\nargs = [\n'mcp',\n]\ntool_timeout_sec = 99\n\n[mcp_servers.xfer-adapterd.env]\nA = 'b'\n\n# next\n[tui]\n",
		".codex/hooks.json":  `{"hooks":{"Stop":[{"hooks":[{"command":"/old/xfer-adapterd hook --host codex"},{"command":"mine"}]}]}}`,
		".cursor/mcp.json":   `{"mcpServers":{"xfer-adapterd":{"command":"/old","env":{"A":"b"}}}}`,
	})
	apply(u.Install(Options{Host: Codex}))
	apply(u.Install(Options{Host: Cursor}))
	for name, kept := range map[string]string{".codex/config.toml": "tool_timeout_sec = 99", ".codex/hooks.json": `"mine"`, ".cursor/mcp.json": `"env":{"A":"b"`} {
		if got := u.file(name); !strings.Contains(got, kept) || strings.Contains(got, "/old") {
			t.Errorf("%s lacks %s or still runs the old binary:\n%s", name, kept, got)
		}
	}
	apply(u.Uninstall(Codex))
	if got := u.file(".codex/config.toml") + u.file(".codex/hooks.json"); got != "\n# next\n[tui]\n"+`{"hooks":{"Stop":[{"hooks":[{"command":"mine"}]}]}}` {
		t.Errorf("left behind: %s", got)
	}
}

func TestInstall_ChangesNothingIfAFileIsInvalid(t *testing.T) {
	for _, c := range []struct {
		host                *Host
		file, content, want string
	}{
		{Claude, ".claude/settings.json", "{\n\"hooks\": oops", "line 2"},
		{Claude, ".claude/settings.json", "\xff\xfe{\x00}\x00", "not valid JSON"},
		{Claude, ".claude/settings.json", `[]`, "not a JSON object"},
		{Claude, ".claude/settings.json", `{"hooks":{"Stop":"x"}}`, `"hooks.Stop" must be`},
		{Cursor, ".cursor/mcp.json", `{"mcpServers":[]}`, `"mcpServers" must be`},
		{Codex, ".codex/config.toml", "a = 1\nb = ", "line 2"},
		{Codex, ".codex/config.toml", `mcp_servers = { a = { command = "a" } }`, "inline table"},
	} {
		u := newUser(t, map[string]string{c.file: c.content})
		original := snapshot(u.Home)
		if _, err := u.Install(Options{Host: c.host}); err == nil || !strings.Contains(err.Error(), c.file) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want an error with the file and %q", c.content, err, c.want)
		}
		wantSnapshot(t, u.Home, original)
	}
}

func TestInstall_Refusals(t *testing.T) {
	u := newUser(t, nil)
	if err := os.Symlink("gone", u.Home+"/.claude.json"); err != nil {
		t.Fatal(err)
	}
	for want, o := range map[string]Options{
		"--into":             {Host: Generic},
		"would expand":       {Host: Cursor, Name: "${env:TOKEN}"},
		"control characters": {Host: Cursor, Name: "a\nb"},
		"absolute":           {Host: Cursor, Dir: "xfer"},
		"link to gone":       {Host: Claude},
	} {
		if _, err := u.Install(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Install(%v) = %v, want an error with %q", o, err, want)
		}
	}
}

func TestApply_RefusesAFileThatChangedSinceThePlan(t *testing.T) {
	u := newUser(t, map[string]string{".claude.json": "{}"})
	plan := must(u.Install(Options{Host: Claude}))
	write(t, u.Home+"/.claude.json", `{"numStartups":2}`)
	changed := snapshot(u.Home)
	if err := plan.Apply(); err == nil {
		t.Error("Apply overwrote the host's change")
	}
	wantSnapshot(t, u.Home, changed)
}

func TestUninstall_LeavesASharedSkillToTheLastHost(t *testing.T) {
	u := newUser(t, map[string]string{".agents/skills/other/SKILL.md": "", ".claude/CLAUDE.md": ""})
	if err := os.Symlink("../.agents/skills", u.Home+"/.claude/skills"); err != nil {
		t.Fatal(err)
	}
	original := snapshot(u.Home)
	for _, host := range All() {
		apply(u.Install(Options{Host: host}))
	}
	for i, host := range All() {
		if got := u.state(host); got != "installed" {
			t.Errorf("with %s uninstalled, Check = %+v", All()[:i], got)
		}
		apply(u.Uninstall(host))
	}
	wantSnapshot(t, u.Home, original)
}

func TestInstall_HonoursTheHostsVariables(t *testing.T) {
	u, dir := newUser(t, nil), t.TempDir()
	u.Environ = []string{"CLAUDE_CONFIG_DIR=" + dir + "/a", "CODEX_HOME=" + dir + "/b/", "XDG_CONFIG_HOME=" + dir + "/c"}
	for _, host := range []*Host{Claude, Codex, Opencode} {
		apply(u.Install(Options{Host: host}))
	}
	got := snapshot(dir)
	for _, name := range []string{"/a/.claude.json", "/a/settings.json", "/a/skills/xfer-adapterd/SKILL.md", "/b/config.toml", "/b/hooks.json", "/c/opencode/opencode.json"} {
		if got[name] == "" {
			t.Errorf("%s was not written", name)
		}
	}
	for _, host := range []*Host{Claude, Codex, Opencode} {
		apply(u.Uninstall(host))
	}
	if left := slices.Sorted(maps.Keys(snapshot(dir))); !slices.Equal(left, []string{"", "/a", "/b", "/c"}) {
		t.Errorf("uninstalling left %q, want the three directories", left)
	}
}

func TestCheck_NamesEachFault(t *testing.T) {
	for _, c := range []struct {
		fault func(User) error
		names string
	}{
		{func(u User) error { return os.Remove(u.Executable) }, "which is gone"},
		{func(u User) error { return os.Remove(u.Home + "/.claude.json") }, "missing: MCP server"},
		{func(u User) error { return os.RemoveAll(u.Home + "/.claude/skills") }, "missing: skill in"},
		{func(u User) error {
			return os.WriteFile(u.Home+"/.claude/settings.json", []byte(strings.Replace(u.file(".claude/settings.json"), `"Stop"`, `"Off"`, 1)), 0)
		}, "missing: hooks in"},
		{func(u User) error { return os.WriteFile(u.Home+"/.claude/settings.json", []byte("{"), 0) }, "settings.json: it is not valid JSON"},
	} {
		u := newUser(t, nil)
		apply(u.Install(Options{Host: Claude}))
		if err := c.fault(u); err != nil {
			t.Fatal(err)
		}
		if got, _ := u.Check(Claude); got == nil || !strings.Contains(got.Problem, c.names) || !strings.Contains(got.Fix, "install --host claude") {
			t.Errorf("Check = %+v, want a fault naming %q", got, c.names)
		}
	}
}

func TestParse(t *testing.T) {
	if host, err := Parse(" Claude"); host != Claude || err != nil {
		t.Errorf("got %q, %v", host, err)
	}
	if _, err := Parse("claude-code"); err == nil || !strings.Contains(err.Error(), "codex, copilot, cursor") {
		t.Errorf("got %v, want the list of hosts", err)
	}
}
