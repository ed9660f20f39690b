package handoff

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can override it
	os.Exit(m.Run())
}

var origin = Origin{Cwd: "/w/app", Project: "app", Machine: "box", Branch: "main"}

func stamped(document string, kind Kind, origin *Origin, terms *Terms) string {
	h := Handoff{ID: "id-1", Kind: kind, Document: Unstamped(document, true)}
	h.Stamp(origin, terms)
	return h.Document
}

func TestStampVectors(t *testing.T) {
	expand := strings.NewReplacer(
		"<S>", "<!-- xfer:sender-cwd cwd=/w/app project=app machine=box branch=main -->",
		"<O>", "<!-- xfer:sender-cwd cwd=/a b/c project=c machine=old -->",
		"<T>", "<!-- xfer:task id=id-1 status=failed -->").Replace
	const same = "the same"
	for given, body := range map[string]string{
		"body":                         same,
		"\n\n# T\n":                    same,
		"a\r\nb\r\n":                   same,
		"x\n kind: Task\nkind: task\n": same,
		"kind: Task\nspec: {}\n":       same,
		"\n<O>\nx":                     same,
		"<!-- xfer:sender-cwds -->":    same,
		"\uFEFFa\uFEFF":                "a\uFEFF",
		"\uFEFFkind: task\nx":          "x",
		"<O>\nkind: notification\nx":   "x",
		"<O>\r\nkind: task\r\nx\r\n":   "x\r\n",
		"<O>\nkind: task\n<T>\n\nx":    "\nx",
	} {
		if given, body = expand(given), expand(body); body == same {
			body = given
		}
		if got := stamped(given, Task, nil, nil); got != "kind: task\n"+body || Body("id-1", got) != body {
			t.Errorf("%q: got %q", given, got)
		}
		if got := stamped(given, Task, &origin, &Terms{Status: "failed"}); got != expand("<S>\nkind: task\n<T>\n")+body || Body("id-1", got) != body {
			t.Errorf("%q with every stamp: got %q", given, got)
		}
	}
}

func TestTermsCountOnlyForTheirHandoffAndUnderTheKindLine(t *testing.T) {
	want := Terms{Status: "done", Thread: "a b-->\n&", Deadline: time.UnixMilli(1767225600123).UTC()}
	document := stamped("body", Task, &origin, &want)
	if got, ok := TermsOf("id-1", document); !ok || got != want {
		t.Errorf("got %+v from %q", got, document)
	}
	line := want.line("id-1")
	for id, document := range map[string]string{"id-2": document, "id-1": "kind: task\n\n" + line, "": line} {
		if got, ok := TermsOf(id, document); ok {
			t.Errorf("%q in %q: got %+v", id, document, got)
		}
	}
}

func TestOnlyAValidOriginIsReplaced(t *testing.T) {
	for line, valid := range map[string]bool{
		"<!--xfer:sender-cwd cwd=/a project= machine=-->":                  true,
		"\u00a0<!-- xfer:sender-cwd cwd=/a\tproject=a machine=m -->\r":     true,
		"<!-- xfer:sender-cwd cwd=/a project=my app machine=m -->":         false,
		"<!-- xfer:sender-cwd cwd=/a machine=m -->":                        false,
		"<!-- xfer:sender-cwd cwd=/a project=a machine=m branch=b x=1 -->": false,
	} {
		if kept := strings.Contains(stamped(line+"\nx", Task, &origin, nil), line); kept == valid {
			t.Errorf("%q: kept = %v", line, kept)
		}
	}
}

// checkStamps holds for any document and origin: resending never stacks stamps.
func checkStamps(t rapid.TB, document, cwd string) {
	o := Origin{Cwd: "/" + cwd, Project: cwd, Machine: cwd, Branch: cwd}
	stamp := func(document string, kind Kind) string { return stamped(document, kind, &o, &Terms{Thread: cwd}) }
	once := stamp(document, Task)
	if KindOf(once) != Task || KindOf(stamp(once, Notification)) != Notification {
		t.Fatalf("%q has the wrong kind", once)
	}
	if again := stamp(once, Task); again != once {
		t.Fatalf("stamps stack: %q, then %q", once, again)
	}
}

func TestStampProperties(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\n", "\r\n", "kind: task", "KIND:notification", "$&", " ", "my app", "-->"}))
	text := rapid.Map(rapid.SliceOf(piece), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) { checkStamps(t, text.Draw(t, "document"), text.Draw(t, "cwd")) })
}

func FuzzStamps(f *testing.F) {
	f.Add("<!-- xfer:sender-cwd cwd=/a project=a machine=m -->\r\nkind: task\nx", "my app$&")
	f.Fuzz(func(t *testing.T, document, cwd string) { checkStamps(t, document, cwd) })
}
