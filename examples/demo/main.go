// Command demo runs real processes in a temporary directory. Three reviewers share
// some tasks while one of them is killed. Then a handler gets one honest and one
// forged Handoff, and shows the label of each. Run it from the repository:
//
//	go run ./examples/demo
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func main() {
	log.SetFlags(0)
	if plugins := map[string]sdk.HandlerFunc{"show": show, "review": review}; len(os.Args) > 1 && plugins[os.Args[1]] != nil {
		sdk.Serve(plugins[os.Args[1]])
	} else if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("/tmp", "xfer-demo") // short enough for a socket's path
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := prepare(dir); err != nil {
		return err
	}
	d := &demo{dir: dir}
	defer d.stop()

	if err := d.team(); err != nil {
		return err
	}
	fmt.Println()
	return d.forgery()
}

// prepare fills dir with the binary, the daemons' configs and a document.
func prepare(dir string) error {
	build := exec.Command("go", "build", "-o", dir, "github.com/xferadapterd/xfer-adapterd/cmd/xfer-adapterd")
	build.Stderr = os.Stderr
	self, err := os.Executable()
	return errors.Join(err, build.Run(),
		os.WriteFile(filepath.Join(dir, "worker.toml"), fmt.Appendf(nil, "[handlers.show]\nplugin = [%q, \"show\"]\n", self), 0o600),
		os.WriteFile(filepath.Join(dir, "reviewer.toml"), fmt.Appendf(nil, "[handlers.review]\nplugin = [%q, \"review\"]\nconsume = true\n", self), 0o600),
		os.WriteFile(filepath.Join(dir, "plan.md"), []byte("# Plan\n"), 0o600))
}

type demo struct {
	dir       string
	processes []*exec.Cmd
}

func (d *demo) command(args ...string) *exec.Cmd {
	cmd := exec.Command("./xfer-adapterd", args...)
	cmd.Dir, cmd.Env = d.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + d.dir}
	return cmd
}

// run runs xfer-adapterd to its end, and returns what it prints.
func (d *demo) run(args ...string) (string, error) {
	out, err := d.command(args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("xfer-adapterd %s: %w\n%s", args[0], err, exit.Stderr)
	}
	return string(out), err
}

// start runs xfer-adapterd, and returns the first line that it prints.
func (d *demo) start(args ...string) (string, error) {
	cmd := d.command(args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("xfer-adapterd %s: %w\n%s", args[0], cmd.Wait(), &stderr)
	}
	d.processes = append(d.processes, cmd)
	return line, nil
}

func (d *demo) stop() {
	for _, cmd := range d.processes {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
}

// awaitLines returns a file's text once it has count lines.
func awaitLines(ctx context.Context, path string, count int) (string, error) {
	for deadline := time.Now().Add(time.Minute); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if text, _ := os.ReadFile(path); strings.Count(string(text), "\n") == count {
			return string(text), nil
		}
	}
	return "", fmt.Errorf("no handler wrote %s in time", path)
}
