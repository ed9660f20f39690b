package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// example returns adapterd.toml.example with its commented-out keys switched on.
func example(t *testing.T) string {
	data, err := os.ReadFile("../../adapterd.toml.example")
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`(?m)^# (\w+ = |\[handlers)`).ReplaceAllString(string(data), "$1")
}

func TestExampleHasEveryKey(t *testing.T) {
	text := example(t)
	c, err := parse("/x.toml", text)
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range []reflect.Type{reflect.TypeFor[file](), reflect.TypeFor[handlerFile](), reflect.TypeFor[meshFile]()} {
		for key := range fieldsOf(table) {
			if !regexp.MustCompile(`(?m)^` + key + ` = |^\[(\S+\.)?` + key + `[].]`).MatchString(text) {
				t.Errorf("the example lacks %s", key)
			}
		}
	}
	review, notify := c.Handlers[5], c.Handlers[3]
	if c.Retention != 7*24*time.Hour || c.MaxPending != 1<<30 || len(c.Trust) != 1 || review.Timeout != 10*time.Minute ||
		review.Rule.Until.Year() < 2029 || !review.Consume || review.Env[0] != "REVIEW_STYLE=strict" {
		t.Errorf("got %+v", c)
	}
	if notify.Timeout != 30*time.Second || notify.MaxAttempts != 8 || notify.Backoff != time.Second || notify.Concurrency != 1 || !slices.Contains(notify.PassEnv, "WEBHOOK_SECRET") {
		t.Errorf("defaults: got %+v", notify)
	}
}

func TestDefaultsFollowFromWhatAHandlerDoesWithTasks(t *testing.T) {
	for keys, want := range map[string]string{
		`plugin = "Agent"`: "1h0m0s [task] verified answers once",
		`plugin = "agent", verified = false, timeout = "1m", max_attempts = 2`: "1m0s [task] answers",
		`plugin = "shell", config.Reply = true`:                                "1h0m0s [task] verified answers once",
		`plugin = "shell", config = { reply = true, retry_on = [] }`:           "1h0m0s [task] verified answers",
		`plugin = "shell", kinds = "notification", config.reply = true`:        "1h0m0s [notification] verified answers once",
		`plugin = "shell", consume = true`:                                     "1h0m0s [] answers once",
		`plugin = "shell"`:                                                     "30s []",
		`plugin = "webhook", config.reply = true`:                              "30s [task] verified answers",
		`plugin = "inbox", consume = true`:                                     "30s []",
	} {
		c, err := parse("/x.toml", "handlers.a = {"+keys+"}")
		expect.OK(t, err)
		h := c.Handlers[0]
		got := fmt.Sprint(h.Timeout, h.Rule.Kinds)
		for _, flag := range []struct {
			word string
			set  bool
		}{{" verified", h.Rule.Verified}, {" answers", h.Answers}, {" once", h.RunsOnce}} {
			if flag.set {
				got += flag.word
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func TestAsPeopleSaveIt(t *testing.T) {
	const clean = "name = \"w\"\n[handlers.a]\nplugin = \"./p\"\nkinds = [\"task\"]\nfrom = [\"主管\"]\ntimeout = \"1m\"\n[handlers.a.config]\ntext = '''\na\nb'''\n"
	want, err := parse("/x.toml", clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":  "\n\n" + strings.ReplaceAll(clean, "\n[", "\n\n \n["),
		"letter case":  strings.NewReplacer("name", "Name", "handlers", "HANDLERS", "kinds", "Kinds", "task", "Task", "1m", "1M").Replace(clean),
		"no brackets":  strings.NewReplacer(`["`, `"`, `"]`, `"`).Replace(clean),
	} {
		if got, err := parse("/x.toml", text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameTheFileTheKeyAndTheFix(t *testing.T) {
	const h = "[handlers.a]\nplugin = \"shell\"\n"
	for text, want := range map[string]string{
		`nam = "x"`:                          "nam: unknown key; did you mean name?",
		"[handler.a]\nplugin = 'shell'":      "handler: unknown key; did you mean handlers?",
		h + `command = "x"`:                  "handlers.a.command: unknown key; a plugin's own keys go under [handlers.a.config]",
		"name = 'a'\nNAME = 'b'":             "NAME: also written as name; keep one",
		`name = "broker"`:                    `name: the name "broker" is reserved`,
		`name = 3`:                           `line 1 (last key "name")`,
		`handlers = 3`:                       "handlers: must be a table",
		"[[handlers]]\nplugin = 'shell'":     "handlers",
		h + `timeout = 30`:                   `line 3: handlers.a.timeout: a duration needs a unit and quotes; write "30s"`,
		h + `timeout = "30"`:                 `handlers.a.timeout: "30" is not a duration; write a number above zero and a unit`,
		h + `backoff = "-1s"`:                "handlers.a.backoff",
		h + `max_attempts = 0`:               "handlers.a.max_attempts: must be a whole number, 1 or more",
		h + `concurrency = 1000`:             "handlers.a.concurrency: the limit is 256",
		h + `from = []`:                      "handlers.a.from: the list is empty",
		h + `kinds = ["job"]`:                `handlers.a.kinds: "job" is not a kind`,
		h + `methods = ["ssh"]`:              `handlers.a.methods: "ssh" is not a method`,
		h + `until = "soon"`:                 "handlers.a.until: must be a date and time",
		h + `sha256 = "abc"`:                 "handlers.a.sha256: must be the 64 hex digits",
		h + `config = "x"`:                   "handlers.a.config: must be a table",
		"[handlers.a]":                       "handlers.a.plugin: missing",
		"[handlers.'../x']\nplugin = 'p'":    "name a handler with",
		"[handlers.a]\nplugin = 'p #ops hi'": "handlers.a.plugin: a word that starts with # would cut off the rest",
		"[mesh.trust]\nalice = 'abc'":        "mesh.trust.alice: not a public key; paste",
		"\xff\xfen\x00":                      "UTF-16",
	} {
		path := filepath.Join(t.TempDir(), "x.toml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.HasPrefix(err.Error(), path+": ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestTheWorkingDirectoryIsNeverRead(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", ".")
	if err := os.Mkdir("xfer", 0o700); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"adapterd.toml", "xfer/adapterd.toml"} {
		if err := os.WriteFile(path, []byte(`name = "planted"`), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if c, err := Load(""); err != nil || c.Name != "" || c.Path != "" {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, err := Load("missing.toml"); err == nil {
		t.Error("a file that was named need not exist")
	}
}

func TestRulesFailClosed(t *testing.T) {
	now := time.Now()
	lead := handoff.Label{Claimed: "lead", Verification: handoff.Verified, Name: "lead", Method: handoff.ByCallback}
	forged := handoff.Label{Claimed: "lead", Verification: handoff.Unverified, Name: "lead", Method: handoff.ByCallback}
	for _, tt := range []struct {
		rule         Rule
		lead, forged bool
	}{
		{Rule{}, true, true},
		{Rule{From: []string{"lead"}}, true, false},
		{Rule{From: []string{"Lead"}}, false, false},
		{Rule{Verified: true}, true, false},
		{Rule{Methods: []handoff.Method{handoff.ByCallback}}, true, false},
		{Rule{Methods: []handoff.Method{handoff.ByProcess}}, false, false},
		{Rule{Kinds: []handoff.Kind{handoff.Task}}, true, true},
		{Rule{Kinds: []handoff.Kind{handoff.Notification}}, false, false},
		{Rule{Until: now.Add(time.Second)}, true, true},
		{Rule{Until: now}, false, false},
	} {
		if a, b := tt.rule.Excludes(handoff.Task, lead, now), tt.rule.Excludes(handoff.Task, forged, now); (a == "") != tt.lead || (b == "") != tt.forged {
			t.Errorf("%+v excludes lead by %q, and the forger by %q", tt.rule, a, b)
		}
	}
}

func TestDurationsAndDeadlinesAsPeopleWriteThem(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"10min": 10 * time.Minute, "1w": 7 * day, "1d12h": day + 12*time.Hour, "2 Weeks": 14 * day, "1h 30m": 90 * time.Minute,
		"1.5h": 90 * time.Minute, "500ms": 500 * time.Millisecond, "3hrs": 3 * time.Hour,
		"": 0, "30": 0, "0s": 0, "-1h": 0, "1h30": 0, "1month": 0, "h": 0, "99999999w": 0,
	} {
		if got, err := ParseDuration(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	noon := time.Date(2027, 1, 31, 12, 0, 0, 0, time.Local)
	if got, err := ParseDeadline("2027-01-31", noon); err != nil || !got.Equal(noon.Add(12*time.Hour)) {
		t.Errorf("a date alone gives %v, %v; want the end of that day", got, err)
	}
	_, err := ParseDeadline("2027-01-30", noon)
	expect.Error(t, err, "has passed")
}
