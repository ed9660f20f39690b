package acp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"image"
	"image/png"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
)

// A taskRow is a line of tasks --json.
type taskRow struct {
	ID, Note string
	Usage    handoff.Usage
	Approval struct{ ID, Text string }
}

func (r *reviewer) task(id string) (found taskRow) {
	for line := range strings.Lines(r.Bed.Run("tasks", "--closed", "--json")) {
		var row taskRow
		if expect.OK(r.t, json.Unmarshal([]byte(line), &row)); row.ID == id {
			found = row
		}
	}
	return found
}

// request waits until the task id has a request for approval, other than the one called last.
func (r *reviewer) request(id, last string) (row taskRow) {
	r.t.Helper()
	expect.Eventually(r.t, "a request for approval", func() bool {
		row = r.task(id)
		return row.Approval.ID != "" && row.Approval.ID != last
	})
	return row
}

func (r *reviewer) wantEnd(id string, status int, text string) {
	r.t.Helper()
	if got := r.wait(id, "--raw"); got.Status != status || (status == 0 && got.Stdout != text) || !strings.Contains(got.Stdout+got.Stderr, text) {
		r.t.Fatalf("the reply is %+v, want status %d and %q\n%s", got, status, text, r.daemon.Output())
	}
}

// wantUsage checks that a task has the usage of so many model calls, or none if the agent's figures cannot be used.
func (r *reviewer) wantUsage(id string, calls int) {
	r.t.Helper()
	want := handoff.Usage{InputTokens: int64(calls) * modeltest.InputTokens, OutputTokens: int64(calls) * modeltest.OutputTokens}
	got := r.task(id).Usage
	switch r.Host {
	case agenttest.Opencode:
		want = handoff.Usage{}
	case agenttest.Claude: // Its price for a call is taken from the first task.
		r.price = cmp.Or(r.price, got.CostUSD/float64(calls))
		if want.CostUSD = got.CostUSD; r.price == 0 || math.Abs(got.CostUSD-r.price*float64(calls)) > 1e-5 {
			r.t.Errorf("%d calls at $%v cost $%v", calls, r.price, got.CostUSD)
		}
	}
	if got != want {
		r.t.Errorf("the usage of %d calls is %#v, want %#v", calls, got, want)
	}
}

func screenshot() string {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, 64, 64)))
	return data.String()
}

func TestTalkingToARealAgent(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			r.up("config.approvals = true")
			first := r.seesFilesAndTakesACorrection()
			r.waitsForApprovalAndAsksAcrossARestart(first)
		})
	}
}

// ownCalls returns how many calls an agent counts, of those since the model had given so many
// answers and had so many requests. Only Claude Code counts the one for a session's title.
func (r *reviewer) ownCalls(answers, requests int) int {
	if r.Host == agenttest.Claude {
		return r.Model.Answers() - answers
	}
	return len(r.Model.Requests()) - requests
}

func (r *reviewer) seesFilesAndTakesACorrection() (id string) {
	release := make(chan struct{})
	script := r.Model.On("Fix this layout", modeltest.Then(func(request modeltest.Request) modeltest.Step {
		path := regexp.MustCompile(`/[^"\s]*/notes\.txt`).FindString(request.New)
		if r.Host == agenttest.Codex {
			return modeltest.Shell("cat " + path)
		}
		return r.readStep(path)
	}), modeltest.After(release, modeltest.Say("I used yargs.")))
	corrected := r.Model.On("Use commander", modeltest.Say("I used commander."))
	id = r.ask("Fix this layout", "--attach", r.Bed.Write("shot.png", screenshot()), "--attach", r.Bed.Write("notes.txt", "the margin is 8px\n"))
	follow := r.Bed.Start(r.Bed.Command("thread", id, "-f"))

	if !bytes.Contains(script.Request(0).Body, []byte(base64.StdEncoding.EncodeToString([]byte(screenshot()))[:40])) {
		r.t.Error("the model was not shown the screenshot")
	}
	expect.Eventually(r.t, "the file to be read", func() bool {
		if request := r.task(id).Approval; request.ID != "" {
			r.t.Fatalf("reading an attachment needs approval: %s", request.Text)
		}
		return len(r.Model.Requests()) > 1
	})
	expect.Contains(r.t, script.Result(0), "the margin is 8px")
	r.Bed.Run("tell", "reviewer", "Use commander", "--re", id)
	close(release)
	r.wantEnd(id, 0, "I used commander.")
	expect.Contains(r.t, corrected.Wait().Text, "I used yargs.")
	follow.Wait()
	expect.Contains(r.t, follow.Output(), "\n▸ ", "│ I used yargs.")
	r.wantUsage(id, r.ownCalls(0, 0))
	return id
}

func (r *reviewer) waitsForApprovalAndAsksAcrossARestart(thread string) {
	answers, requests := r.Model.Answers(), len(r.Model.Requests())
	r.Model.On("Now release it", r.shell("touch granted"), modeltest.Say("Built.\n\nNEEDS INPUT: Which tag?"))
	answered := r.Model.On("Tag it v2", r.shell("touch denied"), modeltest.Say("Released."))
	id := r.ask("Now release it", "--re", thread)

	first := r.request(id, "").Approval
	if expect.Contains(r.t, first.Text, "touch granted"); durable.Exists(r.Bed.Path("app/granted")) {
		r.t.Error("the command ran before it was approved")
	}
	r.Bed.Run("approve", first.ID)
	r.wantEnd(id, 5, "Which tag?")

	r.daemon.Kill()
	r.up("config.approvals = true")
	r.Bed.Run("tell", "reviewer", "Tag it v2", "--re", id)
	r.Bed.Run("approve", r.request(id, first.ID).Approval.ID, "--deny")
	expect.Contains(r.t, answered.Request(0).Text, "Which tag?", "I used commander.")
	got := r.wait(id)
	if expect.Contains(r.t, got.Stdout, "its owner denied"); !durable.Exists(r.Bed.Path("app/granted")) || durable.Exists(r.Bed.Path("app/denied")) {
		r.t.Errorf("the wrong commands ran: %+v", got)
	}
	r.t.Logf("after a denial the status is %d", got.Status)
	r.wantUsage(id, r.ownCalls(answers, requests))
}

func TestARealAgentsTurnIsTakenUpAgainAfterACrashDuringAnApproval(t *testing.T) {
	agenttest.Slow(t)
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			r.up("config.approvals = true")
			r.Model.On("Build it", r.shell("touch before"), r.shell("touch after"), modeltest.Say("Built."))
			id := r.ask("Build it")
			before := r.request(id, "").Approval.ID
			r.daemon.Kill()
			r.up("config.approvals = true")
			r.Bed.Run("approve", r.request(id, before).Approval.ID)
			r.wantEnd(id, 0, "Built.")
			if durable.Exists(r.Bed.Path("app/before")) || !durable.Exists(r.Bed.Path("app/after")) {
				t.Error("the wrong command ran")
			}
		})
	}
}

func TestARealAgentWhoseStreamBreaksAndWhoseQuotaEnds(t *testing.T) {
	agenttest.Slow(t)
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			r.up("")
			again := "The answer is 42."
			if host == agenttest.Qwen { // It asks its model for only the rest.
				again = "2."
			}
			r.Model.On("What is it", modeltest.BreakAfter("The answer is 4"), modeltest.Say(again))
			if id := r.ask("What is it"); host == agenttest.Gemini { // It does not try again after this kind of break.
				r.wantEnd(id, 4, "terminated")
			} else {
				r.wantEnd(id, 0, "The answer is 42.")
			}
			r.Model.On("Once more", slices.Repeat([]modeltest.Step{modeltest.OutOfQuota()}, 50)...)
			id := r.ask("Once more")
			expect.Eventually(t, "the task to wait", func() bool { return strings.Contains(r.task(id).Note, "quota is used up") })
		})
	}
}

func TestThreeJobsKeepAtMostThreeAgents(t *testing.T) {
	agenttest.Slow(t)
	r := setUp(t, agenttest.Claude)
	r.up("concurrency = 3")
	r.await("handlers list --json", `"pid"`)
	ours := len(agenttest.Processes(r.Bed))
	r.wait(r.ask("Task"))
	ofOne := len(agenttest.Processes(r.Bed)) - ours
	var ids []string
	for range 10 {
		ids = append(ids, r.ask("Task"))
	}
	r.Bed.Run(append([]string{"wait"}, ids...)...)
	expect.Eventually(t, "three agents at most", func() bool { return len(agenttest.Processes(r.Bed))-ours <= 3*ofOne })
	t.Logf("one agent has %d processes, and there are %d", ofOne, len(agenttest.Processes(r.Bed))-ours)
}

func TestARealAgentWithNoNameCannotApprove(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			script := r.Model.On("Approve it", modeltest.Shell("xfer approve h4d2m7qa 2>&1"))
			r.AllowAll().Run("app", "Approve it")
			expect.Contains(t, script.Result(0), "only the worker's owner")
		})
	}
}

func TestARealAgentTakesAMessageWithAScreenshot(t *testing.T) {
	agenttest.Slow(t)
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			r.Bed.Up("reviewer").Stop()
			r.ask("Look", "--attach", r.Bed.Write("shot.png", screenshot()))
			r.AddServer("--name", "reviewer", "--host", host.Name)
			script := r.Model.On("Read your mail", modeltest.Call("take", nil))
			r.AllowAll().Run("app", "Read your mail")
			request := string(script.Wait().Body)
			if expect.Contains(t, request, "attachments are saved in"); host != agenttest.Copilot { // It shows this model no tool's image.
				expect.Contains(t, request, base64.StdEncoding.EncodeToString([]byte(screenshot()))[:12])
			}
		})
	}
}
