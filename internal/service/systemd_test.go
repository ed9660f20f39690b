package service

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/xferadapterd/xfer-adapterd/internal/service/servicetest"
)

// hostile has everything that a unit file or a property list reads as syntax.
const hostile = `a b/%h %z $HOME ${HOME} $$ "q" 'r' \t \ <&> ]]> #; 交接🙂`

var hostileArgs = []string{hostile, "", ";", "$HOME", "line\nExecStartPre=/bin/false", "tab\there", `end\`, "-", " ", "\u00a0\u202e"}

// quiet keeps copies of this binary from sleeping at exit under -race, and from
// warning under -cover.
const quiet = "GORACE=atexit_sleep_ms=0 GOCOVERDIR=/tmp"

// report is what the service program was started with.
type report struct {
	Args     []string
	Dir, Env string
}

// TestMain lets scripts run this binary as a daemon, and as a front for Manager.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-") {
		os.Exit(m.Run())
	}
	run := manage
	if os.Args[1] == "up" {
		run = serve
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(args []string) error {
	if slices.Contains(args, "broken") {
		return fmt.Errorf("name already in use")
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM)
	plugin := exec.Command("sleep", "600")
	if err := plugin.Start(); err != nil {
		return err
	}
	dir, _ := os.Getwd()
	line, _ := json.Marshal(report{args[1:], dir, os.Getenv("VALUE")})
	fmt.Printf("%s\n", line)
	if path, err := exec.LookPath("private-handler"); err == nil {
		fmt.Println("found", path)
	}
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		return err
	}
	for <-signals == syscall.SIGHUP {
		fmt.Fprintln(os.Stderr, "reloaded")
	}
	// The plugin dies of this signal only if the manager has sent it none.
	_ = plugin.Process.Signal(syscall.SIGKILL)
	fmt.Println("plugin:", plugin.Wait())
	return nil
}

func manage(args []string) error {
	ctx := context.Background()
	m, err := Detect(ctx, os.Getenv("HOME"), os.Environ())
	if err != nil {
		return err
	}
	name := args[1]
	switch args[0] {
	case "install":
		spec := Spec{Name: name, Args: append([]string{"up"}, args[2:]...), Env: append([]string{"PATH=" + os.Getenv("PATH")}, strings.Fields(quiet)...)}
		if spec.Executable, err = StableExecutable(); err != nil {
			return err
		}
		spec.WorkDir, _ = os.Getwd()
		spec.LogFile = filepath.Join(spec.WorkDir, "state", "log")
		if name == hostile {
			spec.Args = append(spec.Args, hostileArgs...)
			spec.Env = append(spec.Env, "VALUE="+hostile+"\n")
		}
		return m.Install(ctx, spec)
	case "uninstall":
		return m.Uninstall(ctx, name)
	case "restart":
		return m.Restart(ctx, name)
	case "logs":
		return m.Logs(ctx, name, os.Stdout, 100, false)
	case "hint":
		fmt.Println(m.LingerHint(ctx))
		return nil
	case "list":
		list, err := m.List(ctx)
		_ = json.NewEncoder(os.Stdout).Encode(list)
		return err
	}
	status, err := m.Status(ctx, name)
	_ = json.NewEncoder(os.Stdout).Encode(status)
	return err
}

// underSystemd runs script with this binary installed as "ctl".
func underSystemd(t *testing.T, script string) string {
	t.Helper()
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return servicetest.Run(t, "export "+quiet+"\nmv /run/bin/* /run/bin/ctl\n"+script, self)
}

func wantInOrder(t *testing.T, out string, parts ...string) {
	t.Helper()
	rest := out
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("output lacks %q at its place:\n%s", part, out)
		}
	}
}

func TestSystemd_Lifecycle(t *testing.T) {
	out := underSystemd(t, `
		pid() { systemctl --user show --value -p MainPID xfer-adapterd-worker; }
		replaced() { [ "$(pid)" != "$1" ] && systemctl --user is-active xfer-adapterd-worker; }
		ln -s /bin/true /run/bin/private-handler
		ctl status worker
		ctl install worker first
		ctl install worker second
		ctl status worker | grep "\"pid\":$(pid),"
		systemctl --user list-dependencies --plain default.target | grep -o xfer-adapterd-worker
		ctl hint worker
		systemctl --user show -p OOMPolicy xfer-adapterd-worker
		systemctl --user reload xfer-adapterd-worker
		wait_for grep reloaded state/log
		for i in 1 2 3 4 5 6; do
			old=$(pid); kill -9 "$old"; wait_for replaced "$old"
		done
		echo "plugins: $(cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o 'sleep[ ]600' | wc -l)"
		old=$(pid); ctl restart worker; replaced "$old"
		ctl logs worker
		stat -c 'mode %a' state/log
		old=$(pid); ctl uninstall worker
		[ ! -e "/proc/$old" ]
		ctl status worker
		echo "left: [$(find .config ! -type d)] [$(systemctl --user list-units --all --no-legend 'xfer-*')]"
		ctl uninstall worker || true
	`)
	wantInOrder(t, out,
		`"installed":false,"running":false`,
		`"installed":true,"running":true,"state":"running"`, `"executable":"/run/bin/ctl"`,
		"xfer-adapterd-worker\n", "loginctl enable-linger", "OOMPolicy=continue", "plugins: 1\n",
		`["first"]`, "found /run/bin/private-handler", "plugin: signal: killed", `["second"]`, "reloaded",
		"mode 600", `"installed":false`, "left: [] []", `no service is installed for "worker"`)
}

func TestSystemd_HostileValuesArriveUnchanged(t *testing.T) {
	out := underSystemd(t, `
		name='`+strings.ReplaceAll(hostile, "'", `'\''`)+`'
		mkdir -p "$name \\"; cd "$name \\"
		cp /run/bin/ctl .
		./ctl install "$name"
		head -1 state/log
		rm ctl
		ctl list -
		ctl uninstall "$name"
	`)
	var got report
	var list []Status
	lines := json.NewDecoder(strings.NewReader(out))
	if lines.Decode(&got) != nil || lines.Decode(&list) != nil {
		t.Fatalf("unexpected output:\n%s", out)
	}
	dir := "/home/tester/" + hostile + ` \`
	if !slices.Equal(got.Args, hostileArgs) || got.Dir != dir || got.Env != hostile+"\n" {
		t.Errorf("the service got %q\nwant %q", got, report{hostileArgs, dir, hostile + "\n"})
	}
	if len(list) != 1 || list[0].Name != hostile || list[0].Executable != dir+"/ctl" || !list[0].ExecutableGone ||
		list[0].WorkDir != dir || list[0].WorkDirGone || list[0].LogFile != dir+"/state/log" {
		t.Errorf("List = %+v, want the one service, with its executable gone", list)
	}
}

func TestSystemd_FailedInstallIsUndone(t *testing.T) {
	out := underSystemd(t, `
		ctl install worker broken || echo "refused"
		echo "left: [$(find .config ! -type d)] [$(systemctl --user list-units --all --no-legend 'xfer-*')]"
		ctl install worker good
		ctl install worker broken || echo "refused"
		ctl status worker
		grep ExecStart .config/systemd/user/*.service
	`)
	wantInOrder(t, out, "did not start", "name already in use", "refused", "left: [] []",
		"name already in use", "refused", `"running":true`, `"up" "good"`)
}

func TestSystemd_SurvivesUpgradeAndShellOnlyConfigHome(t *testing.T) {
	out := underSystemd(t, `
		export XDG_CONFIG_HOME="$HOME/my config"
		mkdir v1; mv /run/bin/ctl v1/; ln -s "$PWD/v1/ctl" /run/bin/ctl
		ctl install worker first
		ctl install worker second
		mv v1 v2; ln -sf "$PWD/v2/ctl" /run/bin/ctl
		ctl restart worker
		ctl status worker
		grep Args state/log | tail -1
		ctl uninstall worker
		echo "left: [$(find .config "$XDG_CONFIG_HOME" ! -type d)]"
	`)
	wantInOrder(t, out, "my config/systemd/user", `"running":true`, `"executable":"/run/bin/ctl"`, `["second"]`, "left: []")
}

func TestUnit_PassesSystemdAnalyze(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		if runtime.GOOS == "linux" && os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	dir := t.TempDir()
	verify := func(unit string) ([]byte, error) {
		file := filepath.Join(dir, label(hostile)+".service")
		writeFile(t, file, unit)
		cmd := exec.Command("systemd-analyze", "--user", "--recursive-errors=no", "verify", file)
		cmd.Env = []string{"HOME=" + dir, "XDG_RUNTIME_DIR=" + dir}
		return cmd.CombinedOutput()
	}
	for _, program := range []string{"with space 100%", hostile} {
		spec := hostileSpec(dir)
		spec.Executable = filepath.Join(dir, program)
		writeFile(t, spec.Executable, "#!/bin/sh\n")
		unit, err := Render("systemd", spec)
		if err != nil {
			t.Fatal(err)
		}
		if out, err := verify(string(unit)); err != nil {
			t.Errorf("verify: %v\n%s\n%s", err, out, unit)
		}
		if _, err := verify(strings.ReplaceAll(string(unit), "%%", "%")); err == nil {
			t.Error("verify accepts the unit without its escapes, so it shows nothing")
		}
	}
}
