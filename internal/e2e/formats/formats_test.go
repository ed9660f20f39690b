// Package formats_test opens what earlier releases stored. A folder under
// testdata was written by the binary of its release, and is never changed: a
// new format gets a new folder. The key in it was made for this test alone.
package formats_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestVersion1(t *testing.T) {
	bed := testbed.New(t)
	if err := os.CopyFS(bed.Path(".pi"), os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	prints := func(command string, want ...string) {
		t.Helper()
		r := bed.Try("", strings.Fields(command)...)
		for _, text := range want {
			if !strings.Contains(r.Stdout, text) {
				t.Errorf("%s does not print %s:\n%s%s", command, text, r.Stdout, r.Stderr)
			}
		}
	}
	prints("status --name worker --json", `"pending":2,`, `"damaged":0`, `{"name":"picky","state":"stopped","backlog":0,"dead":1,"last_error":"grep: exit status 1"}`)
	prints("inbox list --name worker", `"summary":"dead-and-restored"`, `"method":"callback"`, `交接🙂`, `"reason":"no-such-peer"`)
	prints("inbox show old --name worker", `"reason":"legacy"`)
	prints("trace my3cmqz8-7281us --name worker --json", `"event":"dead"`, `"event":"taken"`, `"event":"restored"`)
	prints("trace my3cmr9h-3tkz9e --name lead --json", `"event":"expired"`)
	prints("mesh key --name lead", "ed25519:FRuCqrw7TgUlhtz6/MaVI7xiMgECObeawTOWjXw8NNU=")
	var attachment identity.Attachment
	if err := json.Unmarshal([]byte(bed.Read(".pi/xfer/lead.state/attachment.json")), &attachment); err != nil || attachment.Start == 0 || attachment.Boot == "" {
		t.Errorf("the attachment reads as %+v, %v", attachment, err)
	}

	worker := bed.Up("worker", "--config", bed.Path(".pi/adapterd.toml"))
	worker.Await("from=/tmp/fx")
	prints("list", "Reviews Go")
	taken := bed.Pending("worker")[0]
	answer, err := bed.Call("worker", wire.Frame{Type: wire.TypeNotify, ID: taken.ID, From: taken.From, Summary: taken.Summary, Document: taken.Document})
	if err != nil || !answer.Duplicate {
		t.Errorf("a resend gives %+v, %v", answer, err)
	}

	bed.Up("lead")
	bed.Up("later")
	expect.Eventually(t, "the outbox to deliver", func() bool { return len(bed.Pending("later")) == 1 })
	bed.Run("attach", "--name", "lead")
	for session, announced := range map[string]bool{"s": false, "new": true} {
		r := bed.Try(`{"hook_event_name":"Stop","session_id":"`+session+`"}`, "hook", "--host", "claude")
		if strings.Contains(r.Stdout, "1 new message") != announced {
			t.Errorf("session %q hears %q", session, r.Stdout)
		}
	}
}
