package service

import (
	"bufio"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)); err != nil {
		t.Fatal(err)
	}
}

func hostileSpec(dir string) Spec {
	dir = filepath.Join(dir, hostile)
	return Spec{Name: hostile, Executable: dir + "/bin", Args: hostileArgs, WorkDir: dir, Env: []string{"VALUE=" + hostile}, LogFile: dir + "/log"}
}

func TestLabel_IsSafeAndDistinct(t *testing.T) {
	safe := regexp.MustCompile(`^[a-z0-9_.-]{1,100}$`)
	long := strings.Repeat("a", 300)
	seen := map[string]string{}
	for _, name := range []string{"worker", "Worker", "a b", "a/b", "a_b", "a.b", "a@b", "..", "正文", "交接", long, long + "b", hostile,
		strings.TrimPrefix(label("a b"), labelPrefix)} {
		got := label(name)
		if other, taken := seen[got]; taken || !safe.MatchString(got) {
			t.Errorf("label(%q) = %q, which is unsafe or also that of %q", name, got, other)
		}
		seen[got] = name
	}
}

func TestRender_Refusals(t *testing.T) {
	for _, c := range []struct {
		format string
		change func(*Spec)
		want   string
	}{
		{"upstart", func(*Spec) {}, "use systemd or launchd"},
		{"systemd", func(s *Spec) { s.WorkDir = "/a\nExecStartPre=/bin/false" }, "control characters"},
		{"systemd", func(s *Spec) { s.LogFile = `/log\` }, "backslash"},
		{"launchd", func(s *Spec) { s.Args = []string{"\x1b"} }, "control characters"},
		{"launchd", func(s *Spec) { s.Name = "\xff" }, "invalid UTF-8"},
	} {
		spec := hostileSpec("/")
		c.change(&spec)
		if _, err := Render(c.format, spec); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Render(%s, %q) = %v, want an error with %q", c.format, spec, err, c.want)
		}
	}
}

func TestPlist_KeepsHostileValues(t *testing.T) {
	spec := hostileSpec("/")
	file, err := Render("launchd", spec)
	if err != nil {
		t.Fatal(err)
	}
	var got struct {
		Strings []string `xml:"dict>string"`
		Argv    []string `xml:"dict>array>string"`
		Env     []string `xml:"dict>dict>string"`
	}
	if err := xml.Unmarshal(file, &got); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(got.Argv, append([]string{spec.Executable}, spec.Args...)) || !slices.Equal(got.Env, []string{hostile}) ||
		!slices.Equal(got.Strings, []string{label(hostile), hostile, spec.WorkDir, spec.LogFile, spec.LogFile, "Interactive"}) {
		t.Errorf("the plist holds %q:\n%s", got, file)
	}
}

func TestUnit_GivesBackItsCommand(t *testing.T) {
	spec := hostileSpec("/")
	file, err := Render("systemd", spec)
	if got := (systemd{}).parse(file); err != nil || got.Executable != spec.Executable || !slices.Equal(got.Args, spec.Args) {
		t.Errorf("got %q %q, %v from:\n%s", got.Executable, got.Args, err, file)
	}
}

func TestDetect_SaysHowToRunWithoutAManager(t *testing.T) {
	bin := t.TempDir()
	writeFile(t, bin+"/systemctl", "#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1")
	for goos, cause := range map[string]string{"linux": "Failed to connect to bus", "darwin": "launchctl is not on PATH"} {
		_, err := detect(t.Context(), goos, t.TempDir(), []string{"PATH=" + bin})
		if !errors.Is(err, ErrNoManager) {
			t.Fatalf("%s: got %v, want ErrNoManager", goos, err)
		}
		wantInOrder(t, err.Error(), cause, "xfer up --name")
	}
}

// standIn returns a launchd Manager whose launchctl is a script. Like the real
// one, it refuses to bootstrap an agent twice, and bootout takes a while.
func standIn(t *testing.T) (*Manager, string) {
	t.Helper()
	home := t.TempDir()
	writeFile(t, home+"/launchctl", `#!/bin/sh
		cd "$HOME"
		case "$1 $2" in
		bootstrap*) [ -f "$3" ] && [ ! -e loaded ] || exit 5; : >loaded ;;
		bootout*) [ -e loaded ] || exit 3; : >leaving ;;
		"print gui/"*/*)
			[ -e loaded ] || exit 113
			[ ! -e leaving ] || /bin/rm loaded leaving
			printf '%s = {\n\tstate = running\n\tpid = 4242\n\tcoalition = {\n\t\tstate = active\n\t}\n}\n' "$2" ;;
		esac`)
	m, err := detect(t.Context(), "darwin", home, []string{"PATH=" + home, "HOME=" + home})
	if err != nil {
		t.Fatal(err)
	}
	return m, home
}

func TestLaunchd_LifecycleAgainstAStandIn(t *testing.T) {
	m, home := standIn(t)
	ctx, spec := t.Context(), hostileSpec(home)
	writeFile(t, home+"/Library/LaunchAgents/xfer-adapterd-by-hand.plist", "not ours")
	if err := errors.Join(m.Install(ctx, spec), m.Install(ctx, spec), m.Restart(ctx, hostile)); err != nil {
		t.Fatal(err)
	}
	want := Status{Name: hostile, Manager: "launchd", Unit: label(hostile), File: home + "/Library/LaunchAgents/" + label(hostile) + ".plist",
		Installed: true, Running: true, State: "running", PID: 4242,
		Executable: spec.Executable, Args: spec.Args, Env: spec.Env, WorkDir: spec.WorkDir, LogFile: spec.LogFile, ExecutableGone: true}
	if list, err := m.List(ctx); err != nil || !reflect.DeepEqual(list, []Status{want}) {
		t.Errorf("List = %+v, %v\nwant %+v", list, err, want)
	}
	if err := m.Uninstall(ctx, hostile); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(home + "/loaded"); err == nil {
		t.Error("the agent is still loaded")
	}
	if err := m.Restart(ctx, hostile); !errors.Is(err, errNotInstalled) {
		t.Errorf("Restart after Uninstall = %v, want errNotInstalled", err)
	}
}

func withLog(t *testing.T) (*Manager, string) {
	t.Helper()
	m, home := standIn(t)
	spec := hostileSpec(home)
	if err := m.Install(t.Context(), spec); err != nil {
		t.Fatal(err)
	}
	return m, spec.LogFile
}

func TestLogs_LastLines(t *testing.T) {
	m, log := withLog(t)
	long := strings.Repeat("x", 100<<10) + "\n"
	for _, c := range []struct {
		log   string
		lines int
		want  string
	}{
		{"", 5, ""},
		{"a\nb\n", 0, ""},
		{"a\nb\n", 5, "a\nb\n"},
		{"a\n\nc\n", 2, "\nc\n"},
		{"a\nb\nunfinished", 2, "b\nunfinished\n"},
		{"a\n" + long + "c\n", 2, long + "c\n"},
		{"\x1b[2Jtext\n", 1, `\x1b[2Jtext` + "\n"},
	} {
		writeFile(t, log, c.log)
		var got strings.Builder
		if err := m.Logs(t.Context(), hostile, &got, c.lines, false); err != nil || got.String() != c.want {
			t.Errorf("last %d of %.20q = %.20q, %v; want %.20q", c.lines, c.log, got.String(), err, c.want)
		}
	}
}

func TestLogs_ReachBackPastATrim(t *testing.T) {
	m, log := withLog(t)
	writeFile(t, log+".1", "a\nb\nc\n")
	writeFile(t, log, "d\n")
	var got strings.Builder
	if err := m.Logs(t.Context(), hostile, &got, 3, false); err != nil || got.String() != "b\nc\nd\n" {
		t.Errorf("got %q, %v", got.String(), err)
	}
}

func TestLogs_Follow(t *testing.T) {
	m, log := withLog(t)
	f, err := os.OpenFile(log, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	fmt.Fprint(f, "old\nlast\n\xe4\xba")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(m.Logs(ctx, hostile, w, 2, true)) }()
	lines := bufio.NewReader(r)
	expect := func(want string, wantErr error) {
		t.Helper()
		if got, err := lines.ReadString('\n'); got != want || !errors.Is(err, wantErr) {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	}
	expect("last\n", nil)
	fmt.Fprint(f, "\xa4\n")
	expect("交\n", nil)
	writeFile(t, log, "new\n")
	expect("new\n", nil)
	cancel()
	expect("", io.EOF)
}

func TestStablePath(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	self := dir + "/cellar/1.0/xfer"
	writeFile(t, self, "")
	writeFile(t, dir+"/other/xfer", "")
	if err := errors.Join(os.Mkdir("bin", 0o755), os.Symlink(self, "bin/xfer"), os.Symlink("cellar/1.0", "current")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, arg0, path, want string }{
		{"link on PATH", "xfer", dir + "/bin", dir + "/bin/xfer"},
		{"relative link", "./bin/xfer", "", dir + "/bin/xfer"},
		{"run by its target", self, dir + "/other:" + dir + "/bin", dir + "/bin/xfer"},
		{"linked directory", "xfer", dir + "/current", dir + "/current/xfer"},
		{"another binary on PATH", "xfer", dir + "/other:bin", self},
	} {
		if got, err := stablePath(self, c.arg0, c.path); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
	for _, temporary := range []string{"/tmp/go-build123/b001/exe/xfer", "/cache/ab/" + strings.Repeat("ab", 32) + "-d/xfer"} {
		if _, err := stablePath(temporary, temporary, ""); err == nil || !strings.Contains(err.Error(), "go install") {
			t.Errorf("%s: got %v, want advice to use go install", temporary, err)
		}
	}
}
