package handlers

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// policy is a guard's command. It notes what it sees in the file "seen", and obeys the words in it.
const policy = `#!/bin/sh
record=$(cat)
printf %s\\n "$record" | sed 's/.*"summary":"\([^"]*\)".*/\1/' >>seen
id=$(printf %s\\n "$record" | sed 's/^{"id":"\([^"]*\)".*/\1/')
case $record in
*forbidden*) [ -e lenient ] || { echo "that is forbidden" >&2; exit 1; } ;;
*decline*) "$1" reply "$id" "No, thanks" --status declined ;;
*doubt*) "$1" reply "$id" "Sure?" --status needs-input ;;
*ponder*) until [ -e pondered ]; do sleep 0.02; done ;;
esac
case $record in *ponder-and-refuse*) exit 1 ;; esac
`

func guardConfig(b *bed, more string) string {
	b.Write("policy.sh", policy)
	return fmt.Sprintf("guards = ['policy']\n[handlers.policy]\nplugin = 'shell'\nconfig.command = ['sh', 'policy.sh', %q]\n%s\n", b.Binary, more)
}

func startGuarded(t *testing.T, handler, more string) *bed {
	b := newBed(t)
	b.Write("job.sh", job)
	b.configure(handler + guardConfig(b, more))
	b.up()
	return b
}

func (b *bed) wantJudged(want string) {
	b.t.Helper()
	b.settled("policy")
	if got := strings.Join(strings.Split(strings.TrimSpace(b.Read("seen")), "\n"), ", "); got != want {
		b.t.Errorf("the guard saw %q, want %q", got, want)
	}
}

func TestAGuardDecidesWhatRuns(t *testing.T) {
	b := startGuarded(t, jobConfig("v1", 1), "")
	expect.Contains(t, b.wait(b.give("forbidden"), 4), `"status":"failed"`, "The handler policy gave up", "that is forbidden")
	expect.Contains(t, b.wait(b.give("decline"), 4), `"status":"declined"`)
	b.wait(b.give("fine"), 0)
	b.settled("job")
	b.wantRuns("v1:fine")
	b.wantJudged("forbidden, decline, fine")
	if r := b.Try("", "doctor"); r.Status != 0 || strings.Contains(r.Stdout, "dead") {
		t.Errorf("doctor, after a guard has done its job: %+v", r)
	}
}

func TestAGuardThatCrashesOrHangsLetsNothingThrough(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 1)+"guards = ['p']\n[handlers.p]\nplugin = PROBE\nmax_attempts = 2\nbackoff = '1ms'\ntimeout = '2s'\n")
	expect.Contains(t, b.wait(b.give("p:crash"), 4), "last words")
	expect.Contains(t, b.wait(b.give("p:hang"), 4), "timed out")
	b.wait(b.give("fine"), 0)
	b.wantRuns("v1:fine")
}

func TestNothingPassesAGuardThatCannotStart(t *testing.T) {
	b := startJobs(t, jobConfig("v1", 1)+"guards = ['p']\n[handlers.p]\nplugin = './missing'\n")
	id := b.give("fine")
	b.awaitTask(id, "it waits for the handler p")
	expect.Eventually(t, "the job to be set aside", func() bool { return strings.Contains(b.Run("trace", id), "it waits for the guard p") })
	b.daemon.Kill()
	b.wantRuns("")
	b.configure(jobConfig("v1", 1) + "guards = ['p']\n[handlers.p]\nplugin = PROBE\n")
	b.up()
	b.wait(id, 0)
	b.wantRuns("v1:fine")
}

func TestAGuardsRulesKeepOutWhatItDoesNotSee(t *testing.T) {
	b := startGuarded(t, jobConfig("v1", 1), "from = 'lead'")
	b.awaitTask(b.give("stranger"), `no handler will run it`, `the guard policy, which has from = `)
	b.wait(b.give("known", "--name", "lead"), 0, "--name", "lead")
	b.wantRuns("v1:known")
}

func TestASlowVerdictHoldsUpOnlyItsOwnTask(t *testing.T) {
	b := startGuarded(t, jobConfig("v1", 1), "concurrency = 2\ntimeout = '1h'")
	slow := b.give("ponder")
	b.wait(b.give("quick"), 0)
	b.awaitTask(slow, `"state":"delivered"`)
	b.Write("pondered", "")
	b.wait(slow, 0)
	b.wantRuns("v1:quick v1:ponder")
}

func TestGuardedTasksKeepTheirOrderAndTheirUrgency(t *testing.T) {
	b := startGuarded(t, jobConfig("v1", 1), "timeout = '1h'")
	ids := []string{b.give("ponder"), b.give("hold"), b.give("a"), b.give("b"), b.give("c")}
	b.Write("pondered", "")
	b.awaitRun("v1:hold")
	ids = append(ids, b.give("urgent", "--urgent"))
	b.settled("policy")
	b.Write("hold", "")
	b.wait(ids[0], 0, ids[1:]...)
	b.wantRuns("v1:ponder v1:hold v1:urgent v1:a v1:b v1:c")
}

func TestAGuardThatIsAddedSeesTheBacklog(t *testing.T) {
	const watcher = "[handlers.watch]\nplugin = PROBE\n"
	b := startJobs(t, watcher+jobConfig("v1", 1))
	b.Run("pause", "worker")
	bad, good := b.give("forbidden"), b.give("fine")
	b.send("note", "a note")
	b.reload(watcher + "guards = ['policy']\n" + jobConfig("v1", 1) + guardConfig(b, ""))
	b.Run("resume", "worker")
	b.wait(bad, 4)
	b.wait(good, 0)
	b.awaitSeen("watch", "note#1")
	b.wantRuns("v1:fine")
	expect.Contains(t, b.Read("seen"), "a note")
}

func TestWhatAGuardPassesOnARetryGoesThrough(t *testing.T) {
	b := startGuarded(t, "[handlers.watch]\nplugin = PROBE\n", "")
	b.send("n", "forbidden")
	b.await("policy", "done with it", func(h view.Handler) bool { return h.Dead == 1 })
	b.wantSeen("watch", "")
	b.Write("lenient", "")
	b.Run("handlers", "retry", "n", "--name", "worker")
	b.awaitSeen("watch", "n#1")
}

func TestAGuardSeesEachCorrectionBeforeTheAgentDoes(t *testing.T) {
	b := startGuarded(t, standIn, "")
	id := b.ask("do say NEEDS INPUT: which?")
	b.wait(id, 5)
	b.Run("tell", "worker", "do say NEEDS INPUT: and then?", "--re", id)
	expect.Eventually(t, "the second question", func() bool { return strings.Contains(b.Try("", "wait", id, "--timeout", "1m").Stdout, "and then?") })
	b.Run("tell", "worker", "something forbidden", "--re", id)
	expect.Contains(t, b.wait(id, 4), "its guard policy did not pass your message", "that is forbidden")
	b.wantJudged("do say NEEDS INPUT: which?, do say NEEDS INPUT: and then?, something forbidden")
	if prompts := b.prompts(); !strings.Contains(prompts, "and then?") || strings.Contains(prompts, "forbidden") {
		t.Errorf("the agent was told:\n%s", prompts)
	}
}

func TestTheExampleGuardDeclinesACorrectionAndItsRetry(t *testing.T) {
	b := start(t, standIn+fmt.Sprintf("guards = ['policy']\n[handlers.policy]\nplugin = [%q]\nconfig.deny = ['production']\n", testbed.Build(t, "examples/policy", false)))
	b.wait(b.ask("do say fine"), 0)
	expect.Contains(t, b.wait(b.ask("do say production"), 4), `"declined"`, "Rule 1")

	b.Run("pause", "worker") // So the correction is there for the first prompt.
	id := b.ask("do say deploying")
	b.Run("tell", "worker", "to production", "--re", id)
	b.Run("resume", "worker")
	expect.Contains(t, b.wait(id, 4), `"declined"`)
	expect.Contains(t, b.wait(strings.TrimSpace(b.Run("retry", id)), 4), `"declined"`)
	if prompts := strings.Count(b.Read("calls"), "session/prompt"); prompts != 1 {
		t.Errorf("the agent had %d prompts, want only the first task's", prompts)
	}
}

func TestBadGuardsAreAConfigError(t *testing.T) {
	b := newBed(t)
	for guards, want := range map[[3]string]string{
		{"'b'", "'c'", "'a'"}:     "a waits for b waits for c waits for a",
		{"'b'", "'b'", "'a'"}:     "b waits for b",
		{"'B'", "'c'", "'a'"}:     `no handler is called "B"`,
		{"'b', 'c', 'b'", "", ""}: "listed twice",
	} {
		var config string
		for i, list := range guards {
			if config += fmt.Sprintf("[handlers.%c]\nplugin = PROBE\n", 'a'+i); list != "" {
				config += "guards = [" + list + "]\n"
			}
		}
		b.configure(config)
		if r := b.Try("", "config", "check", "adapterd.toml"); r.Status != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%q: %+v, want %q", guards, r, want)
		}
	}
}

// prompts returns all that the stand-in agent has been told.
func (b *bed) prompts() (all string) {
	sessions, _ := filepath.Glob(b.Path("session-*"))
	for _, path := range sessions {
		all += b.Read(filepath.Base(path))
	}
	return all
}

func TestAGuardsCommandRefusesACorrectionAsItDoesATask(t *testing.T) {
	b := startGuarded(t, standIn, "")
	for word, want := range map[string]string{"decline": `"status":"declined"`, "doubt": "nor ask a question"} {
		id := b.ask("do say NEEDS INPUT: which?")
		b.wait(id, 5)
		b.Run("tell", "worker", word+" this", "--re", id)
		for _, id := range []string{id, b.ask(word + " this")} {
			b.awaitClosed(id)
			expect.Contains(t, b.wait(id, 4), want)
		}
	}
	if prompts := b.prompts(); strings.Contains(prompts, "decline this") || strings.Contains(prompts, "doubt this") {
		t.Errorf("the agent was told:\n%s", prompts)
	}
}

func (b *bed) awaitClosed(id string) {
	b.t.Helper()
	expect.Eventually(b.t, id+" to close", func() bool { return !strings.Contains(b.Run("tasks", "--json"), id) })
}

func TestARefusalStandsThoughTheWorkerHasAskedAQuestion(t *testing.T) {
	b := startGuarded(t, talking, "")
	id := b.ask("hold")
	b.awaitFile("holding", "\n")
	b.Run("tell", "worker", "decline this", "--re", id)
	b.Run("attach", "--name", "worker") // as the worker's own command would
	b.Run("reply", id, "Which?", "--status", "needs-input", "--name", "worker")
	b.Run("detach", "--name", "worker")
	b.Write("go", "")
	b.awaitTask(id, `"state":"declined"`)
}

func TestAGuardThatForwardsACorrectionHasNotPassedIt(t *testing.T) {
	b := start(t, talking+"guards = 'act'\n[handlers.act]\nplugin = ACTOR\n")
	b.Run("up", "helper", "--", "true")
	id := b.ask("hold")
	b.awaitFile("holding", "\n")
	b.Run("tell", "worker", "forward helper", "--re", id)
	b.Write("go", "")
	expect.Contains(t, b.wait(id, 4), "did not pass your message")
}

func TestAReloadMendsTheGuardThatARoundWaitsFor(t *testing.T) {
	b := start(t, talking+"backoff = '10ms'\nguards = 'act'\n[handlers.act]\nplugin = ACTOR\n")
	id := b.ask("hold")
	b.awaitFile("holding", "\n")
	b.Run("tell", "worker", "need login", "--re", id)
	b.Write("go", "")
	b.awaitTask(id, "log in first")
	b.reload(talking + "guards = 'act'\n[handlers.act]\nplugin = PROBE\n")
	b.wait(id, 0)
}

func TestANewGuardKeepsItsBacklogAcrossARestart(t *testing.T) {
	handler := jobConfig("v1", 1) + "kinds = ['task', 'notification']\n"
	b := startJobs(t, handler)
	b.Run("pause", "worker")
	first, second := b.give("ponder"), b.give("second")
	b.Run("tell", "worker", "a note")
	b.reload(handler + guardConfig(b, "timeout = '1h'"))
	b.Run("resume", "worker")
	b.awaitFile("seen", "ponder")
	note := b.next("worker", 3).ID
	expect.Eventually(t, "the note to be set aside", func() bool { return strings.Contains(b.Run("trace", note, "--name", "worker"), "waits for the guard") })
	b.daemon.Kill()
	b.Write("pondered", "")
	b.up()
	b.wait(first, 0, second)
	b.awaitFile("seen", "a note")
}

func TestRenamingAGuardAndItsHandlerStrandsNothing(t *testing.T) {
	b := startGuarded(t, jobConfig("v1", 1), "")
	first, second := b.give("hold"), b.give("second")
	b.awaitRun("v1:hold")
	b.settled("policy")
	b.reload(strings.NewReplacer("handlers.job", "handlers.work", "'policy'", "'rules'", "handlers.policy", "handlers.rules").Replace(jobConfig("v2", 1) + guardConfig(b, "")))
	b.wait(second, 0)
	b.Write("hold", "")
	b.wait(first, 0)
	b.wantRuns("v1:hold v2:second")
}

func TestAGuardThatWasRemovedFailsNoTask(t *testing.T) {
	b := startGuarded(t, jobConfig("v1", 1), "timeout = '1h'")
	id := b.ask("ponder-and-refuse", "--file", b.Write("task.txt", "hold\n"))
	b.awaitFile("seen", "ponder")
	b.reload(jobConfig("v1", 1))
	b.awaitRun("v1:hold")
	b.Write("pondered", "")
	b.daemon.Await("is dead")
	b.Write("hold", "")
	b.wait(id, 0)
}

const judged = talking + "max_attempts = 1\nguards = 'g'\n[handlers.g]\nplugin = TALKER\nconfig.judge = 'judge'\n"

func TestAGuardThatAsksGetsAVerdictOnEachMessageAndNoMore(t *testing.T) {
	b := start(t, judged)
	b.Up("judge", "--run", "sh -c 'tee -a judged | grep -qv production'")
	id := b.ask("hold")
	b.awaitFile("holding", "\n")
	b.Run("tell", "worker", "to production", "--re", id)
	b.Write("go", "")
	expect.Contains(t, b.wait(id, 4), `"declined"`)
	if b.settled("g"); b.Read("judged") != "hold\nto production\n" {
		t.Errorf("the judge was asked about:\n%s", b.Read("judged"))
	}
}

func TestWhatAGuardAsksAboutACorrectionOutlivesAStopAndEndsWithTheTask(t *testing.T) {
	b := start(t, judged)
	b.Run("up", "judge", "--", "true")
	id := b.ask("hold")
	b.Run("reply", b.awaitAsked("judge"), "Fine", "--name", "judge")
	b.awaitFile("holding", "\n")
	b.Run("tell", "worker", "more", "--re", id)
	b.Write("go", "")
	asked := b.awaitAsked("judge")
	b.awaitTask(id, "it waits for judge to answer "+asked)
	b.Run("down", "worker")
	b.up()
	b.await("talk", "waiting again", func(h view.Handler) bool { return h.State == "busy" })
	b.Run("cancel", id)
	b.awaitTask(asked, `"state":"cancelled"`)
}

func TestAGuardThatWaitsIsStoppedWhenAnotherRefusesTheTask(t *testing.T) {
	b := newBed(t)
	b.Write("job.sh", job)
	b.configure(jobConfig("v1", 1) + strings.Replace(guardConfig(b, "timeout = '1h'"), "['policy']", "['policy', 'g']", 1) + "[handlers.g]\nplugin = TALKER\nconfig.judge = 'owner'\n")
	b.up()
	id := b.give("ponder-and-refuse")
	b.awaitTask(id, `"approval"`)
	b.Write("pondered", "")
	b.wait(id, 4)
	if h := b.settled("g"); h.Dead > 0 {
		t.Errorf("the guard has failed on something: %+v", h)
	}
}
