// Command testrunner is a plugin that answers each task by running a project's checks. The asker sees
// which step is running, and gets the output of the first step that fails. When the result differs from
// the previous run's, the plugin sends a notification to the address in notify.
//
//	[handlers.test]
//	plugin = "./testrunner"
//	timeout = "20m"
//	config = { steps = ["go vet ./...", "go test ./..."], notify = "lead" }
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func main() {
	sdk.Serve(new(runner))
}

type runner struct {
	Steps  []string `json:"steps"`
	Notify string   `json:"notify"`

	dir, lastFile string
}

func (r *runner) Configure(config sdk.Config) error {
	r.dir, r.lastFile = config.Dir, filepath.Join(config.StateDir, "last-result")
	if err := config.Decode(r); err != nil {
		return err
	}
	if len(r.Steps) == 0 {
		return errors.New(`steps: missing; add some, such as steps = ["make test"]`)
	}
	return nil
}

// AnswersTasks keeps notifications and unverified senders from starting a run.
func (r *runner) AnswersTasks() bool { return true }

func (r *runner) Handle(ctx context.Context, _ sdk.Handoff) (sdk.Result, error) {
	reply := &sdk.Reply{Status: sdk.Done, Summary: "Every step passed"}
	for i, step := range r.Steps {
		sdk.Progress(ctx, fmt.Sprintf("step %d of %d: %s", i+1, len(r.Steps), step))
		output, err := r.run(ctx, step)
		if ctx.Err() != nil {
			return sdk.Result{}, ctx.Err()
		}
		if err != nil {
			// Report failing tests in a reply. Returning an error would make the daemon run them again.
			reply = &sdk.Reply{Status: sdk.Failed, Summary: fmt.Sprintf("%s: %v", step, err), Document: output}
			break
		}
	}
	return sdk.Result{Reply: reply}, r.announce(ctx, reply)
}

// run runs one step, and returns the last 64 KiB of its output. It is safe to pass the step to a shell,
// because the step comes from the user's config file and not from a sender.
func (r *runner) run(ctx context.Context, step string) (string, error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", step)
	cmd.Dir = r.dir
	// Give the step its own process group, so that cancelling the task kills the step's children too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output, err := cmd.CombinedOutput()
	const limit = 64 << 10
	return strings.ToValidUTF8(string(output[max(len(output)-limit, 0):]), "?"), err
}

// announce sends a notification if the result has changed, and then saves the result. If the plugin dies
// between those two steps, the next attempt sends again, and the daemon drops the duplicate.
func (r *runner) announce(ctx context.Context, reply *sdk.Reply) error {
	last, _ := os.ReadFile(r.lastFile)
	if r.Notify != "" && len(last) > 0 && sdk.Status(last) != reply.Status {
		if _, err := sdk.Send(ctx, sdk.Message{To: r.Notify, Summary: "The result has changed. " + reply.Summary}); err != nil {
			return err
		}
	}
	return os.WriteFile(r.lastFile, []byte(reply.Status), 0o600)
}
