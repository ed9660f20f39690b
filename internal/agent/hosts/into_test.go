package hosts

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

func into(u User) IntoOptions {
	return IntoOptions{Options{Host: Cursor, Name: awkward}, u.Home + "/skills/My Xfer", true, time.Date(2026, 1, 2, 3, 4, 5, 0, time.FixedZone("", 3600))}
}

func TestInstallInto_WritesTheFourFiles(t *testing.T) {
	for _, host := range []*Host{Cursor, Generic} {
		u := newUser(t, map[string]string{"skills/My Xfer/install.md": "pi-xfer's"})
		o := into(u)
		o.Host = host
		apply(u.InstallInto(o))
		var agent map[string]string
		if err := json.Unmarshal([]byte(u.file("skills/My Xfer/.xfer-agent.json")), &agent); err != nil {
			t.Fatal(err)
		}
		if agent["host"] != host.Name || agent["name"] != awkward || agent["generatedAt"] != "2026-01-02T02:04:05.000Z" {
			t.Errorf(".xfer-agent.json holds %q", agent)
		}
		want := "up\n--host\n" + host.Name + "\n--name\n" + awkward + "\n--mesh\n"
		if got := must(exec.Command("sh", "-c", agent["launchCommand"]).Output()); string(got) != want {
			t.Errorf("launchCommand passes %q, want %q", got, want)
		}
		for name, want := range map[string]string{
			"SKILL.md": `name: "my-xfer"`, "install.md": agent["launchCommand"], "overlay-" + host.Name + ".md": agent["launchCommand"],
		} {
			if got := u.file("skills/My Xfer/" + name); !strings.Contains(got, want) || strings.Contains(got, "{{") {
				t.Errorf("%s lacks %q, or has a placeholder:\n%s", name, want, got)
			}
		}
	}
}

func TestInstallInto_LeavesPiXfersBundle(t *testing.T) {
	u := newUser(t, map[string]string{"net/xfer-adapterd.cjs": "the bundle"})
	u.Environ = []string{"XFER_DIR=" + u.Home + "/net"}
	plan := apply(u.InstallInto(into(u)))
	if u.file("net/xfer-adapterd.cjs") != "the bundle" || !strings.Contains(u.file("net/xfer-adapterd-shim.cjs"), "spawn") ||
		!strings.Contains(plan.Notes[0], "XFER_BUNDLE=") {
		t.Errorf("the plan was\n%s%s", plan, plan.Notes)
	}
}

// shim returns the command that pi-xfer's wrapper runs, with script as our binary.
func shim(t *testing.T, script string, args ...string) (*exec.Cmd, User) {
	t.Helper()
	if _, err := exec.LookPath("node"); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	u := newUser(t, map[string]string{".pi/xfer/xfer-adapterd.cjs": "// " + marker})
	write(t, u.Executable, "#!/bin/sh\n"+script)
	apply(u.InstallInto(into(u)))
	return exec.CommandContext(t.Context(), "node", append([]string{u.Home + "/.pi/xfer/xfer-adapterd.cjs"}, args...)...), u
}

func TestShim_PassesStdioAndStatus(t *testing.T) {
	cmd, _ := shim(t, `cat; printf '[%s]' "$@" >&2; exit 7`, awkward, "", "--help")
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader("in\xff"), &stderr
	if out, _ := cmd.Output(); string(out) != "in\xff" || stderr.String() != "["+awkward+"][][--help]" || cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("stdout %q, stderr %q, %v", out, stderr.String(), cmd.ProcessState)
	}
}

func TestShim_PassesSignals(t *testing.T) {
	for signal, want := range map[syscall.Signal]string{
		syscall.SIGINT: "INT\nexit status 3", syscall.SIGHUP: "HUP\nexit status 4", syscall.SIGTERM: "signal: terminated",
	} {
		cmd, _ := shim(t, `trap 'echo INT; exit 3' INT; trap 'echo HUP; exit 4' HUP; echo ready; while sleep 0.05; do :; done`)
		stdout := bufio.NewReader(must(cmd.StdoutPipe()))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		must(stdout.ReadString('\n'))
		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		out := must(io.ReadAll(stdout))
		_ = cmd.Wait()
		if got := string(out) + cmd.ProcessState.String(); got != want {
			t.Errorf("after %v: %q, want %q", signal, got, want)
		}
	}
}

func TestShim_LeavesCtrlCToTheTerminal(t *testing.T) {
	cmd, _ := shim(t, `trap 'echo INT' INT; trap 'echo TERM; exit' TERM; echo ready; while sleep 0.05; do :; done`)
	terminal, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	defer tty.Close()
	cmd.Stdin = tty
	stdout := bufio.NewReader(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	must(stdout.ReadString('\n'))
	if err := errors.Join(cmd.Process.Signal(syscall.SIGINT), cmd.Process.Signal(syscall.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	if out, err := must(io.ReadAll(stdout)), cmd.Wait(); string(out) != "TERM\n" || err != nil {
		t.Errorf("the binary got %q and ended with %v, want TERM alone", out, err)
	}
}

func TestShim_NamesAMissingBinary(t *testing.T) {
	cmd, u := shim(t, "")
	os.Remove(u.Executable)
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "cannot run "+u.Executable) {
		t.Errorf("got %v: %s", err, out)
	}
}

// A host cuts long output, and a bare take would mark what it cut as taken.
func TestTexts_TakeOneAtATime(t *testing.T) {
	for _, name := range []string{"SKILL.md", "overlay-cursor.md", "overlay-generic.md"} {
		text := string(fill(name))
		if n := strings.Count(text, "inbox take"); n == 0 || n != strings.Count(text, "inbox take --max 1") {
			t.Errorf("%s must give inbox take, always with --max 1", name)
		}
	}
}
