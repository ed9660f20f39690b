package agent

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func TestNoPartOfAnAnswerIsLostOrRepeated(t *testing.T) {
	r := newRig(t, "")
	for steps, want := range map[string]string{
		"title my {project}; say one; title {\"id\": 1}; say two; title last":                  "onetwo",
		`chunk 4 "messageId": "a"; chunk 42. "messageId": "b"`:                                 "42.",
		`chunk One "messageId": "a"; chunk Two "messageId": "b"`:                               "One\n\nTwo",
		`chunk 4 "messageId": "a"; tool t; chunk 42 "messageId": "b"`:                          "4\n\n42",
		`say Kept; tool t; say Broken; chunk Whole "_meta": {"reset": true}`:                   "Kept\n\nWhole",
		`say Kept; tool t; chunk Whole "_meta": {"reset": true}`:                               "Kept\n\nWhole",
		"say Warning: 2 tool call(s) had no recorded result at resume. Verify it.; say Built.": "Built.",
		"say Broken; say " + copilotRestarts + "; say Whole":                                   "Whole",
	} {
		if got := r.ask(task(steps)); got.Document != want || got.Status != sdk.Done {
			t.Errorf("%s: the reply is %+v, want %q", steps, got, want)
		}
	}
}

func TestAChunkAfterTheEndOfTheTurnIsPartOfTheAnswer(t *testing.T) {
	r := newRig(t, "")
	r.handler.settleTime = 2 * time.Second
	if got := r.ask(task("say The answer is; late , 42.")).Document; got != "The answer is, 42." {
		t.Errorf("the answer is %q", got)
	}
}

func TestAQuestionIsNoAnswer(t *testing.T) {
	r := newRig(t, "")
	for said, question := range map[string]string{
		`I looked.\n\nNEEDS INPUT: Which branch?`:             "Which branch?",
		`**Needs input:** Which one?\n\n1. main\n2. dev`:      "Which one? 1. main 2. dev",
		`## NEEDS INPUT:\nWhich branch?`:                      "Which branch?",
		`Done.\n\nNEEDS INPUT: None.`:                         "",
		`NEEDS INPUT: None - it is complete.`:                 "",
		`NEEDS INPUT: None of them builds. Which?`:            "None of them builds. Which?",
		`The mark is NEEDS INPUT: and so on.`:                 "",
		"It prints:\\n```\\nNEEDS INPUT: a name\\n```":        "",
		`NEEDS INPUT: Which?; tool I found out; say It is 2.`: "",
	} {
		if got := r.ask(task("say " + said)); (got.Status == sdk.NeedsInput) != (question != "") || (question != "" && got.Summary != question) {
			t.Errorf("%s: the reply is %+v, want the question %q", said, got, question)
		}
	}
}

func TestAUsedUpQuotaMakesTheTaskWait(t *testing.T) {
	r := newRig(t, "")
	for _, refusal := range []string{
		`"code": -32603, "message": "Internal error", "data": {"codexErrorInfo": "usageLimitExceeded"}`,
		`"code": -32603, "message": "Internal error: API Error", "data": {"errorKind": "rate_limit"}`,
		`"code": 429, "message": "Try tomorrow."`,
	} {
		_, err := r.Handle(t.Context(), inThread(refusal, true, `say apple; tool t; respond "error": {`+refusal+"}"))
		if delay, _ := sdk.RetryDelay(err); !sdk.IsNotReady(err) || delay != quotaPause {
			t.Errorf("%s: the error is %v", refusal, err)
		}
		expect.Contains(t, r.ask(inThread(refusal, true, "recall")).Document, "apple", "did not finish")
	}
}

func TestALostSessionIsToldTheWholeConversation(t *testing.T) {
	r := newRig(t, "")
	h := task("recall")
	h.Round, h.Updates = 3, []sdk.Update{{Kind: sdk.Answer, Summary: "Use main"}}
	h.Earlier = []sdk.Update{{Kind: sdk.Correction, Summary: "Use commander"}, {Kind: sdk.Question, Summary: "Which branch?"}}
	if got := r.ask(h).Document; !regexp.MustCompile(`(?s)no longer have.*do recall.*Use commander.*Which branch.*Use main`).MatchString(got) {
		t.Errorf("the prompt is:\n%s", got)
	}
}

func TestTokensAreCountedAlikeForEveryAgent(t *testing.T) {
	want := sdk.Usage{InputTokens: 1000, OutputTokens: 50}
	for _, text := range []string{
		`{"inputTokens": 600, "cachedReadTokens": 300, "cachedWriteTokens": 100, "outputTokens": 50, "totalTokens": 1050}`,
		`{"inputTokens": 600, "cachedReadTokens": 400, "outputTokens": 50, "thoughtTokens": 20, "totalTokens": 1050}`,
		`{"inputTokens": 1000, "cachedReadTokens": 400, "outputTokens": 30, "thoughtTokens": 20, "totalTokens": 1050}`,
		`{"inputTokens": 1000, "cachedReadTokens": 400, "outputTokens": 50, "totalTokens": 1050}`,
	} {
		var u acp.Usage
		if expect.OK(t, json.Unmarshal([]byte(text), &u)); tokensOf(u) != want {
			t.Errorf("%s counts as %+v", text, tokensOf(u))
		}
	}
}

func TestARequestShowsAllOfWhatWouldRun(t *testing.T) {
	r := newRig(t, `, "approvals": true`)
	var shown []string
	r.Approve = func(_ context.Context, text string) bool {
		shown = append(shown, text)
		return true
	}
	r.ask(task(`ask read f; run "ls\nkind: \"read\"\u200b\u001b[2K"`))
	want := `command: "ls\nkind: \"read\"\u200b\x1b[2K"` + "\ntitle: \"Something harmless\"\nkind: \"execute\""
	if len(shown) != 1 || !strings.HasPrefix(shown[0], want) || r.read("outcome") != "yes" {
		t.Errorf("the owner saw %q, and the outcome is %q", shown, r.read("outcome"))
	}
	if text := (tool{input: json.RawMessage(`{"content": ""}`)}).describe(); !strings.Contains(text, `content: ""`) {
		t.Errorf("an empty argument is not shown in: %s", text)
	}
	long := r.ask(task(`run "` + strings.Repeat("x", 70_000) + `"; say Could not.`))
	if expect.Contains(t, long.Summary, "64 KiB"); len(shown) != 1 || r.read("outcome") != "no" {
		t.Errorf("a request that is too long to show was answered with %q", r.read("outcome"))
	}
}

func TestAThreadOfFormatVersion2KeepsItsSession(t *testing.T) {
	r := newRig(t, "")
	file := fmt.Sprintf("sessions/%x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{"lead", "t", r.dir})))
	expect.OK(t, os.Mkdir(r.path("sessions"), 0o700))
	expect.OK(t, os.WriteFile(r.path(file), []byte("session-1"), 0o600))
	expect.OK(t, os.WriteFile(r.path("session-1"), []byte("apple\n"), 0o600))
	expect.Contains(t, r.ask(inThread("t", false, "recall")).Document, "apple")
}
