package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	reviews = 9
	victim  = "cy"
)

// review is each reviewer's handler. The victim never finishes, and the others
// begin once it has a task, so that every run of the demo tells the same story.
func review(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	if h.To == victim {
		err := os.WriteFile("in-hand", []byte(h.ID+"\n"), 0o600)
		<-ctx.Done()
		return sdk.Result{}, err
	}
	_, err := awaitLines(ctx, "in-hand", 1)
	return sdk.Result{Reply: &sdk.Reply{Summary: "Looks fine", Document: h.ID + " reviewed by " + h.To + "\n"}}, err
}

// team has three reviewers share some tasks, and kills one of them.
func (d *demo) team() error {
	for _, name := range []string{"ann", "bob", victim} {
		if _, err := d.start("up", "--name", name, "--config", "reviewer.toml"); err != nil {
			return err
		}
	}
	doomed := d.processes[len(d.processes)-1]
	group, err := d.run("group", "add", "reviewers", "ann", "bob", victim)
	if err != nil {
		return err
	}
	fmt.Print("three workers join a group:  ", group)

	var ids []string
	for n := range reviews {
		id, err := d.run("ask", "@reviewers", fmt.Sprint("Review part ", n+1), "--lease", "500ms", "-q")
		if err != nil {
			return err
		}
		ids = append(ids, strings.TrimSpace(id))
	}
	fmt.Printf("a shell asks @reviewers:     %d tasks\n", len(ids))

	inHand, err := awaitLines(context.Background(), filepath.Join(d.dir, "in-hand"), 1)
	if err != nil {
		return err
	}
	if err := doomed.Process.Kill(); err != nil {
		return err
	}
	fmt.Printf("%s is killed:                with a task in hand\n", victim)

	answers, err := d.run(append([]string{"wait", "--raw", "--timeout", "1m"}, ids...)...)
	if err != nil {
		return err
	}
	_, rest, _ := strings.Cut(answers, strings.TrimSpace(inHand)+" reviewed by ")
	if rest == "" || strings.HasPrefix(rest, victim) {
		return fmt.Errorf("nobody took over from %s:\n%s", victim, answers)
	}
	fmt.Printf("the shell waits, and gets:   %d answers, since another worker took that task over\n", strings.Count(answers, "\n"))
	return nil
}
