package talk

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestUsageIsThatOfOneTaskAlone(t *testing.T) {
	o := withAgent(t, "")
	first := o.ask(steps("cost 0.25; " + question + "; use 1000 50"))
	o.wait(first, 5)
	o.tell(first, steps("cost 0.35; say ok; use 200 10"))
	o.wait(first, 0)
	o.crash()
	second, silent := o.ask(steps("cost 0.5; say ok; use 7 3"), "--re", first), o.ask(steps("say ok"))
	o.wait(silent, 0)

	want(t, "the first task", string(o.task(first).Usage), `{"input_tokens":1200,"output_tokens":60,"cost_usd":0.35}`)
	want(t, "its follow-up", string(o.task(second).Usage), `{"input_tokens":7,"output_tokens":3,"cost_usd":0.15}`)
	want(t, "a task with no figures", string(o.task(silent).Usage), "")
}

func TestPastItsDailyTokensAHandlerBeginsNothing(t *testing.T) {
	o := withAgent(t, "daily_tokens = 1000")
	o.wait(o.ask(steps("say ok")), 0)
	expect.Contains(t, o.Try("", "doctor").Stdout, "reports no usage")
	o.wait(o.ask(steps("say ok; use 900 100")), 0)
	o.crash()
	waiting := []string{o.ask(steps("say ok")), o.ask(steps("say ok"))}
	for _, id := range waiting {
		want(t, "the state", o.awaitNote(id, "has used 1000 tokens today").State, "delivered")
	}
	expect.Contains(t, o.Try("", "doctor").Stdout, "waits until tomorrow")
	want(t, "the prompts", o.prompts(), 2)

	o.agentConfig("dev.toml", "daily_tokens = 5000")
	o.Run("reload", "--name", "dev")
	o.wait(waiting[1], 0)
}

func TestAnotherMemberDoesTheTasksOfOneThatCannot(t *testing.T) {
	for name, keys := range map[string]string{"quota": "", "daily_tokens": "daily_tokens = 1"} {
		t.Run(name, func(t *testing.T) {
			o := withAgent(t, "")
			o.Up("spent", "--config", o.agentConfig("other/spent.toml", keys))
			if keys == "" {
				o.Write("other/spent", "")
			} else {
				o.wait(o.askOf("spent", steps("say ok; use 1 1")), 0)
			}
			o.Run("group", "add", "devs", "spent", "dev")
			var ids []string
			for range 12 {
				ids = append(ids, o.askOf("@devs", steps("say ok")))
			}
			for _, id := range ids {
				o.wait(id, 0)
			}
			want(t, "the prompts of the member that cannot", strings.Count(o.Read("other/calls"), "session/prompt"), 1)
		})
	}
}
