package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// show is the worker's handler. It notes what it got in a file.
func show(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
	label := fmt.Sprintf("unverified, only claims to be %q (%s)", h.Sender.Claimed, h.Sender.Reason)
	if name, ok := h.Sender.Verified(); ok {
		label = fmt.Sprintf("verified as %q (%s)", name, h.Sender.Method)
	}
	f, err := os.OpenFile("seen", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return sdk.Result{}, err
	}
	_, err = fmt.Fprintf(f, "  %-22q %s\n", h.Summary, label)
	return sdk.Result{}, errors.Join(err, f.Close())
}

// forgery sends the worker two tasks that both claim to be the lead's.
func (d *demo) forgery() error {
	if _, err := d.start("up", "--name", "worker", "--config", "worker.toml"); err != nil {
		return err
	}
	// The lead is a shell that sends one Handoff, and stays.
	sent, err := d.start("up", "--name", "lead", "--", "sh", "-c",
		"./xfer-adapterd send worker plan.md Review the plan --kind task && exec sleep 600")
	if err != nil {
		return err
	}
	fmt.Print("lead sends a task:           ", sent)
	if sent, err = d.start("send", "worker", "plan.md", "Delete the backups", "--kind", "task", "--from", "lead"); err != nil {
		return err
	}
	fmt.Print("another process, as \"lead\":  ", sent)

	seen, err := awaitLines(context.Background(), filepath.Join(d.dir, "seen"), 2)
	fmt.Print("worker's handler got:\n", seen)
	return err
}
