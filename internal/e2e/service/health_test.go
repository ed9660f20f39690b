package service

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/doctor"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// findings runs doctor, which must exit with status, and returns its findings of one level.
func findings(t *testing.T, b *testbed.Bed, status int, level doctor.Level) (found []doctor.Finding) {
	t.Helper()
	r := b.Try("", "doctor", "--json")
	if r.Status != status {
		t.Fatalf("doctor: %+v, want status %d", r, status)
	}
	for line := range strings.Lines(r.Stdout) {
		var f doctor.Finding
		if expect.OK(t, json.Unmarshal([]byte(line), &f)); f.Level == level {
			found = append(found, f)
		}
	}
	return found
}

// fixFor returns a shell that runs the fix of doctor's only fault, which must mention detail.
func fixFor(t *testing.T, b *testbed.Bed, detail string) *exec.Cmd {
	t.Helper()
	faults := findings(t, b, 1, doctor.Fault)
	if len(faults) != 1 || !strings.Contains(faults[0].Detail, detail) {
		t.Fatalf("the faults are %+v, want one about %q", faults, detail)
	}
	line := strings.TrimPrefix(faults[0].Fix, "correct that, then run: ")
	return b.Program("sh", "-c", "cd /; cd; "+strings.Replace(line, "xfer-adapterd ", "exec xfer-adapterd ", 1))
}

func newBed(t *testing.T) *testbed.Bed {
	t.Parallel()
	b := testbed.New(t)
	b.Env = append(b.Env, "PATH="+filepath.Dir(b.Binary)+":/usr/bin:/bin")
	return b
}

func ask(b *testbed.Bed, to string, more ...string) string {
	return strings.TrimSpace(b.Run(append([]string{"ask", to, "Work", "-q"}, more...)...))
}

func TestDoctorFindsAFullInbox(t *testing.T) {
	b := newBed(t)
	b.Up("w", "--config", b.Write("c.toml", "max_pending_mib = 1"))
	tell := []string{"tell", "w", "Big", "--file", b.Write("big", strings.Repeat("x", 600<<10))}
	b.Run(tell...)
	findings(t, b, 0, doctor.Fault)
	if r := b.Try("", tell...); r.Status != 1 {
		t.Fatalf("a second one fits: %+v", r)
	}
	var s view.Status
	if expect.OK(t, json.Unmarshal([]byte(b.Run("status", "w", "--json")), &s)); s.InboxBytes < 600<<10 || s.InboxLimit != 1<<20 || !s.InboxFull {
		t.Errorf("status = %+v", s)
	}
	expect.OK(t, fixFor(t, b, "refuses new messages").Run())
	findings(t, b, 0, doctor.Fault)
	b.Run(tell...)
	expect.Contains(t, b.Read("w-taken.jsonl"), `"summary":"Big"`)
}

func TestDoctorFindsAWorkerThatIsDown(t *testing.T) {
	for _, to := range []string{"w", "@team"} {
		t.Run(to, func(t *testing.T) {
			b := newBed(t)
			b.Write("a project/say it.sh", "echo done here")
			up := b.Command("up", "w", "--run", "sh 'say it.sh'")
			up.Dir = b.Path("a project")
			worker := b.Start(up)
			worker.Await("inbox: ")
			b.Run("group", "add", "team", "w")
			worker.Kill()
			findings(t, b, 0, doctor.Fault) // Nothing waits for it yet.
			id := ask(b, to)
			b.Start(fixFor(t, b, "down"))
			t.Cleanup(func() { b.Try("", "down", "w") }) // Stopping the fix's shell would leave its daemon running.
			expect.Contains(t, b.Run("wait", id, "--timeout", "1m"), "done here")
			findings(t, b, 0, doctor.Fault)
		})
	}
}

func TestDoctorFindsAHandlerThatCannotStart(t *testing.T) {
	b := newBed(t)
	const config = "[handlers.count]\nplugin = 'shell'\nconfig = { command = 'wcc', reply = true }"
	b.Up("w", "--config", b.Write("c.toml", config)).Await("does not start")
	id := ask(b, "w")
	fix := fixFor(t, b, "wcc")
	b.Write("c.toml", strings.Replace(config, "wcc", "wc", 1))
	expect.OK(t, fix.Run())
	b.Run("wait", id, "--timeout", "1m")
	findings(t, b, 0, doctor.Fault)
}

func TestDoctorIsQuietAboutAFailedTaskAndAnAgentThatIsAway(t *testing.T) {
	b := newBed(t)
	b.Up("w", "--run", "test -e mended")
	b.Run("up", "agent", "--", "true")
	ask(b, "agent")
	id := ask(b, "w")
	if r := b.Try("", "wait", id, "--timeout", "1m"); r.Status != 4 {
		t.Fatalf("wait: %+v", r)
	}
	expect.Eventually(t, "the dead task", func() bool { return b.Run("handlers", "list", "--dead", "--name", "w") != "" })
	if warnings := findings(t, b, 0, doctor.Warning); warnings != nil {
		t.Errorf("doctor warns: %+v", warnings)
	}
	b.Write("mended", "")
	expect.Contains(t, b.Try("", "handlers", "retry", id, "--name", "w").Stderr, "stays failed", "xfer retry "+id)
}

func TestAScriptThatCannotReplyIsPointedToUpRun(t *testing.T) {
	b := newBed(t)
	b.Up("w")
	expect.Contains(t, b.Try("", "reply", ask(b, "w"), "Done", "--name", "w").Stderr, "up w --run SCRIPT")
}

func TestTasksWaitWhileAWorkersCommandOrRepositoryIsGone(t *testing.T) {
	for _, gone := range []string{"job", "repo"} {
		t.Run(gone, func(t *testing.T) {
			b := newBed(t)
			expect.OK(t, os.Chmod(b.Write("job", "#!/bin/sh\n"), 0o700))
			expect.OK(t, b.Program("sh", "-c", "git init -q repo && git -C repo -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m First").Run())
			b.Up("w", "--run", "./job", "--git", "repo")
			b.Run("wait", ask(b, "w"), "--timeout", "1m")
			expect.OK(t, os.Rename(b.Path(gone), b.Path("elsewhere")))
			id := ask(b, "w")
			expect.Eventually(t, "a fault", func() bool { return strings.Contains(b.Try("", "doctor").Stdout, "worker cannot run") })
			if refusal := b.Try("", "reload", "w").Stderr; !strings.Contains(refusal, "--run: ") && !strings.Contains(refusal, "--git: ") {
				t.Errorf("reload names no flag that was given: %s", refusal)
			}
			expect.OK(t, os.Rename(b.Path("elsewhere"), b.Path(gone)))
			b.Run("reload", "w")
			b.Run("wait", id, "--timeout", "1m")
		})
	}
}

func TestDoctorWarnsOfTasksThatWaitForAPausedWorker(t *testing.T) {
	for _, to := range []string{"w", "@team"} {
		t.Run(to, func(t *testing.T) {
			b := newBed(t)
			b.Up("w", "--run", "true")
			b.Run("group", "add", "team", "w")
			b.Run("pause", "w")
			ask(b, to)
			if warnings := findings(t, b, 0, doctor.Warning); len(warnings) != 1 || warnings[0].Fix != "xfer resume "+to {
				t.Errorf("the warnings are %+v", warnings)
			}
		})
	}
}
