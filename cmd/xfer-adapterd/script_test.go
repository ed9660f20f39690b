package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// TestScripts runs testdata/*.txtar. $HOME is $WORK, and $D its xfer directory.
// Besides testscript's own commands, a script has:
//
//	xfer ARG…         run xfer-adapterd
//	exits N ARG…      the same, and expect the status N
//	start JOB ARG…    run it in the background, with its output in JOB.log
//	up NAME ARG…      start a daemon as the job NAME, and wait until it serves
//	signal JOB SIG    send INT, TERM or KILL
//	ended JOB N       wait for the job, and expect the status N (-1 for a signal)
//	await FILE RE     wait until FILE matches
//	keep VAR          set VAR to the first word of the last stdout
//	stale SOCKET      leave a socket that nobody listens on
//	peer SOCKET ANS   listen as pi does, log frames to frames.log, and ack with
//	                  the outcome ANS, or hang up for "none"
func TestScripts(t *testing.T) {
	bed := testbed.New(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata", WorkdirRoot: testbed.ShortDir(t),
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, bed.Env...)
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("TMPDIR", filepath.Join(env.WorkDir, "tmp"))
			env.Setenv("D", filepath.Join(env.WorkDir, ".pi", "xfer"))
			env.Values["jobs"] = jobs{}
			return os.MkdirAll(env.Getenv("TMPDIR"), 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"xfer": scriptXfer, "exits": scriptExits, "start": scriptStart, "up": scriptUp, "signal": scriptSignal,
			"ended": scriptEnded, "await": scriptAwait, "keep": scriptKeep, "stale": scriptStale, "peer": scriptPeer,
		},
	})
}

type jobs map[string]*exec.Cmd

func jobsOf(ts *testscript.TestScript) jobs { return ts.Value("jobs").(jobs) }

func scriptXfer(ts *testscript.TestScript, fails bool, args []string) {
	scriptExits(ts, false, append([]string{map[bool]string{false: "0", true: "1"}[fails]}, args...))
}

func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	var exited *exec.ExitError
	if err := ts.Exec("xfer-adapterd", args[1:]...); errors.As(err, &exited) {
		status = exited.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func scriptStart(ts *testscript.TestScript, _ bool, args []string) {
	log, err := os.Create(filepath.Join(ts.Getenv("WORK"), args[0]+".log"))
	ts.Check(err)
	defer log.Close()
	ctx, cancel := context.WithTimeout(context.Background(), expect.Patience)
	cmd := exec.CommandContext(ctx, "/usr/bin/env", append([]string{"xfer-adapterd"}, args[1:]...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), log, log
	for _, key := range []string{"HOME", "TMPDIR", "PATH", "GORACE"} {
		cmd.Env = append(cmd.Env, key+"="+ts.Getenv(key))
	}
	ts.Defer(func() {
		cancel()
		_ = cmd.Wait() // the script may have waited already
	})
	ts.Check(cmd.Start())
	jobsOf(ts)[args[0]] = cmd
}

func scriptUp(ts *testscript.TestScript, _ bool, args []string) {
	scriptStart(ts, false, append([]string{args[0], "up", "--name"}, args...))
	scriptAwait(ts, false, []string{filepath.Join(ts.Getenv("WORK"), args[0]+".log"), "inbox: "})
}

func scriptSignal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]os.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}
	ts.Check(jobsOf(ts)[args[0]].Process.Signal(signals[args[1]]))
}

func scriptEnded(ts *testscript.TestScript, _ bool, args []string) {
	cmd := jobsOf(ts)[args[0]]
	_ = cmd.Wait() // the status says it all
	if status := cmd.ProcessState.ExitCode(); strconv.Itoa(status) != args[1] {
		ts.Fatalf("exit status %d, want %s\n%s", status, args[1], ts.ReadFile(filepath.Join(ts.Getenv("WORK"), args[0]+".log")))
	}
}

func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	re := regexp.MustCompile("(?m)" + args[1])
	for deadline := time.Now().Add(expect.Patience); ; time.Sleep(5 * time.Millisecond) {
		data, _ := os.ReadFile(ts.MkAbs(args[0]))
		if re.Match(data) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("%s never matched %s:\n%s", args[0], args[1], data)
		}
	}
}

func scriptKeep(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.Fields(ts.ReadFile("stdout"))[0])
}

func scriptStale(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(staleSocket(ts.MkAbs(args[0])))
}

// staleSocket binds and never listens, so not even a forked copy can answer.
func staleSocket(path string) error {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), syscall.Bind(fd, &syscall.SockaddrUnix{Name: path}))
}

func scriptPeer(ts *testscript.TestScript, _ bool, args []string) {
	log := ts.MkAbs("frames.log")
	listener, err := net.Listen("unix", ts.MkAbs(args[0]))
	ts.Check(err)
	ts.Defer(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			var frame struct {
				ID string `json:"msg_id"`
			}
			line, _ := bufio.NewReader(conn).ReadBytes('\n')
			if json.Unmarshal(line, &frame) == nil && os.WriteFile(log, line, 0o600) == nil && args[1] != "none" {
				fmt.Fprintf(conn, `{"type":"ack","msg_id":%q,"outcome":%q}`+"\n", frame.ID, args[1])
			}
			conn.Close()
		}
	}()
}
