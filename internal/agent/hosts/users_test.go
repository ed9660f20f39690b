package hosts

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// These tests are about what users do to their settings, before and after an install.

func (u User) edit(t *testing.T, name, old, replacement string) {
	t.Helper()
	expect.Contains(t, u.file(name), old)
	write(t, filepath.Join(u.Home, name), strings.Replace(u.file(name), old, replacement, 1))
}

func TestInstall_LeavesEveryHookInItsPlace(t *testing.T) {
	u := newUser(t, map[string]string{".codex/hooks.json": `{"hooks":{"Stop":[` +
		`{"hooks":[{"type":"command","command":"/old/xfer-adapterd hook --host codex","timeout":99}]},{"hooks":[{"command":"mine"}]}]}}`})
	u.Executable = "/bin/xfer-adapterd"
	apply(u.Install(Options{Host: Codex, Name: "w"}))
	expect.Contains(t, u.file(".codex/hooks.json"), `{"hooks":{"Stop":[`+
		`{"hooks":[{"type":"command","command":"/bin/xfer-adapterd hook --host codex --name w","timeout":99}]},{"hooks":[{"command":"mine"}]}]`)
}

func TestInstall_KeepsBackupsOutOfTheHostsFolder(t *testing.T) {
	const secret = `{"mcpServers":{"other":{"env":{"TOKEN":"secret"}}}}`
	u := newUser(t, map[string]string{".cursor/mcp.json": secret})
	apply(u.Install(Options{Host: Cursor}))
	if files := must(os.ReadDir(u.Home + "/.cursor")); len(files) != 2 || u.backup(".cursor/mcp.json") != secret {
		t.Errorf("the host's folder has %v", files)
	}
}

func TestUsersFlagsStayOrAreReported(t *testing.T) {
	for _, c := range []struct {
		host                   *Host
		file, old, edited, now string
	}{
		{Cursor, ".cursor/mcp.json", `"cursor"`, `"cursor", "--config", "/my.toml"`, `"/my.toml"`},
		{Codex, ".codex/config.toml", `"codex"]`, `"codex", "--config=/my.toml"]`, `"--name", "w", "--config=/my.toml"]`},
		{Opencode, ".config/opencode/opencode.json", `"command": [`, `"command": ["op", "run", "--config",`, `"run"`},
		{Claude, ".claude/settings.json", `--host claude"`, `--host claude --config /my.toml"`, `--name w --config /my.toml"`},
	} {
		u := newUser(t, nil)
		apply(u.Install(Options{Host: c.host}))
		u.edit(t, c.file, c.old, c.edited)
		apply(u.Install(Options{Host: c.host, Name: "w"}))
		edited := u.file(c.file)
		expect.Contains(t, edited, c.now)
		expect.Contains(t, strings.Join(apply(u.Uninstall(c.host)).Notes, "\n"), "What you added", c.file)
		if u.backup(c.file) != edited || u.state(c.host) != "absent" {
			t.Errorf("%s: the copy is\n%s", c.host, u.backup(c.file))
		}
	}
}

func TestChainedCommandsStay(t *testing.T) {
	for line, left := range map[string]string{
		"OURS && say done":          "say done",
		"say done; OURS":            "say done",
		"A=1 OURS 2>&1; say 'a; b'": "say 'a; b'",
		"a && OURS || b":            "a && true || b",
		"OURS | tee log":            "true | tee log",
	} {
		file := func(command string) string {
			return `{"hooks":{"Stop":[{"hooks":[{"type":"command","timeout":1,"command":"` + command + `"}]}]`
		}
		u := newUser(t, map[string]string{".codex/hooks.json": file(strings.Replace(line, "OURS", "/old/xfer-adapterd hook --host codex --name 'a b'", 1)) + "}}"})
		u.Executable = "/bin/xfer-adapterd"
		apply(u.Install(Options{Host: Codex}))
		expect.Contains(t, u.file(".codex/hooks.json"), file(strings.Replace(line, "OURS", "/bin/xfer-adapterd hook --host codex", 1)))
		apply(u.Uninstall(Codex))
		if got := u.file(".codex/hooks.json"); got != file(left)+"}}" {
			t.Errorf("%s: left %s", line, got)
		}
	}
}

func TestInstall_KeepsAHardLink(t *testing.T) {
	u := newUser(t, map[string]string{".claude/settings.json": "{}"})
	expect.OK(t, os.Link(u.Home+"/.claude/settings.json", u.Home+"/linked.json"))
	apply(u.Install(Options{Host: Claude}))
	expect.Contains(t, u.file("linked.json"), "hook --host claude")
}

func TestSettingsWorkInAnotherHome(t *testing.T) {
	here := newUser(t, nil)
	there := User{Home: filepath.Join(t.TempDir(), "another home")}
	for _, u := range []*User{&here, &there} {
		u.Executable, u.Short = u.Home+"/my bin/xfer-adapterd", u.Home+"/my bin/xfer"
		write(t, u.Executable, "#!/bin/sh\n")
		write(t, u.Short, "#!/bin/sh\necho \"$0\"\n")
	}
	apply(here.Install(Options{Host: Gemini}))
	apply(there.Install(Options{Host: Gemini}))
	settings := here.file(".gemini/settings.json")
	if there.file(".gemini/settings.json") != settings || there.state(Gemini) != "installed" {
		t.Fatalf("%+v, with\n%s", there.state(Gemini), settings)
	}
	hook := groupedHooks(here.hook(Options{Host: Gemini}), 0).own(parseJSON([]byte(settings)), "AfterTool")[0]
	cmd := exec.Command("sh", "-c", hook.line)
	cmd.Env = []string{"HOME=" + there.Home}
	expect.Contains(t, string(must(cmd.Output())), there.Short)

	apply(here.Install(Options{Host: Claude}))
	here.edit(t, ".claude.json", here.Home, "${HOME}")
	if here.state(Claude) != "installed" || must(here.Install(Options{Host: Claude})).Changed() {
		t.Errorf("the user's own spelling of the home is not accepted: %+v", here.state(Claude))
	}
}

func TestInstall_PrintsWhatBelongsInAReadOnlyFile(t *testing.T) {
	u := newUser(t, map[string]string{".claude/settings.json": "{}"})
	expect.OK(t, os.Chmod(u.Home+"/.claude/settings.json", 0o444))
	plan := apply(u.Install(Options{Host: Claude}))
	header, entries, _ := strings.Cut(plan.ByHand, "\n")
	expect.Contains(t, header, "settings.json", "read-only")
	if u.file(".claude/settings.json") != "{}" || !strings.HasPrefix(u.state(Claude), "missing: ") {
		t.Errorf("Check = %+v", u.state(Claude))
	}
	expect.OK(t, os.Remove(u.Home+"/.claude/settings.json"))
	write(t, u.Home+"/.claude/settings.json", entries)
	if got := u.state(Claude); got != "installed" {
		t.Errorf("with the entries added by hand, Check = %+v", got)
	}
}

func TestOpencodesMovedEntryStaysOne(t *testing.T) {
	const file, entry = ".config/opencode/opencode.json", `"xfer-adapterd":{"type":"local","command":["/old","mcp"]}`
	for _, content := range []string{`{"mcp":{"servers":{` + entry + `}}}`, `{"mcp":{"servers":{` + entry + `},` + entry + `}}`} {
		u := newUser(t, map[string]string{file: content})
		apply(u.Install(Options{Host: Opencode}))
		if got := u.file(file); strings.Count(got, `"xfer-adapterd"`) != 1 || !strings.Contains(got, `"servers":{"xfer`) || strings.Contains(got, "/old") {
			t.Errorf("installed: %s", got)
		}
		apply(u.Uninstall(Opencode))
		if got := u.file(file); strings.Contains(got, product) {
			t.Errorf("uninstalled: %s", got)
		}
	}
}

func TestAllow_IsOurToolsAndNoMore(t *testing.T) {
	for host, c := range map[*Host]struct{ file, rule string }{
		Claude:  {".claude/settings.json", `"allow": [` + "\n" + `      "mcp__xfer-adapterd"` + "\n    ]"},
		Codex:   {".codex/config.toml", `default_tools_approval_mode = "approve"`},
		Copilot: {".copilot/hooks/xfer-adapterd.json", "permissionRequest"},
		Gemini:  {".gemini/settings.json", `"trust": true`},
		Qwen:    {".qwen/settings.json", `"trust": true`},
	} {
		u := newUser(t, nil)
		expect.Contains(t, strings.Join(apply(u.Install(Options{Host: host})).Notes, ""), "--allow")
		if strings.Contains(u.file(c.file), c.rule) {
			t.Errorf("%s has the rule unasked", host)
		}
		apply(u.Install(Options{Host: host, Allow: true}))
		apply(u.Install(Options{Host: host}))
		expect.Contains(t, u.file(c.file), c.rule)
	}
}

func TestUninstall_LeavesTheUsersOwnRule(t *testing.T) {
	u := newUser(t, map[string]string{".claude/settings.json": `{"permissions":{"allow":["mcp__xfer-adapterd"]}}`})
	original := snapshot(u.Home)
	apply(u.Install(Options{Host: Claude}))
	apply(u.Uninstall(Claude))
	wantSnapshot(t, u.Home, original)
}

func TestCheck_WarnsOfWhatKeepsAnInstallFromWorking(t *testing.T) {
	for _, c := range []struct {
		host                    *Host
		file, old, edited, want string
	}{
		{Claude, ".claude/settings.json", "{", `{"disableAllHooks": true,`, "disableAllHooks"},
		{Claude, ".claude/settings.json", `"PostToolUse"`, `"Off"`, "earlier release"},
		{Claude, ".claude/settings.json", `--host claude"`, `--host claude --name w"`, "disagree"},
		{Codex, ".codex/config.toml", "[mcp_servers", "[features]\nhooks = false\n[mcp_servers", "features.hooks"},
		{Codex, ".codex/config.toml", "command", "enabled = false\ncommand", "enabled = false"},
		{Gemini, ".gemini/settings.json", "{", `{"hooksConfig": {"enabled": false},`, "hooksConfig.enabled"},
		{Qwen, ".qwen/settings.json", "{", `{"disableAllHooks": true,`, "disableAllHooks"},
		{Opencode, ".config/opencode/opencode.json", `"type"`, `"enabled": false, "type"`, "enabled"},
	} {
		u := newUser(t, nil)
		apply(u.Install(Options{Host: c.host}))
		warns := func() bool {
			_, warnings := u.Check(c.host)
			return slices.ContainsFunc(warnings, func(w Warning) bool { return strings.Contains(w.Problem, c.want) && w.Fix != "" })
		}
		before := warns()
		if u.edit(t, c.file, c.old, c.edited); before || !warns() {
			t.Errorf("%s with %s: %+v", c.host, c.edited, u.state(c.host))
		}
	}
}

func TestInstall_KeepsCommentsAndVariablesInCodexsTable(t *testing.T) {
	u := newUser(t, nil)
	apply(u.Install(Options{Host: Codex}))
	u.edit(t, ".codex/config.toml", `"codex"]`, "# why\n\"codex\", '--config=/a#b'] # keep this")
	u.edit(t, ".codex/config.toml", `, "SSH_AUTH_SOCK"]`, `, "MINE"] # and this`)
	if _, warnings := u.Check(Codex); len(warnings) < 2 { // The other is that the hooks are not trusted yet.
		t.Error("a missing variable is not reported")
	}
	apply(u.Install(Options{Host: Codex, Name: "a", Allow: true}))
	expect.Contains(t, u.file(".codex/config.toml"), `"--name", "a", "--config=/a#b"] # why # keep this`, `"MINE"] # and this`, `"SSH_AUTH_SOCK"`)
	expect.Contains(t, strings.Join(apply(u.Uninstall(Codex)).Notes, "\n"), "a comment")
}

func TestUninstall_SaysWhenAHookOfTheUsersMoves(t *testing.T) {
	const ours, theirs = `{"hooks":[{"command":"/bin/xfer hook --host codex"}]}`, `{"hooks":[{"command":"mine"}]}`
	for list, moves := range map[string]bool{
		ours + "," + theirs: true, theirs + "," + ours: false, ours: false,
		`{"hooks":[{"command":"/bin/xfer hook --host codex"},{"command":"mine"}]}`: true,
	} {
		u := newUser(t, map[string]string{".codex/hooks.json": `{"hooks":{"Stop":[` + list + `]}}`})
		if notes := strings.Join(apply(u.Uninstall(Codex)).Notes, "\n"); strings.Contains(notes, "trust them again") != moves {
			t.Errorf("for %s, the notes are %q", list, notes)
		}
	}
}
