package formats_test

import (
	"os"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// The Handoffs in testdata/v1-tasks, all from lead.
const (
	answered   = "my87iifj-6kja3e" // asked under the key "first"
	questioned = "my87iig7-0cqrsa" // follows answered
	cancelled  = "my87iigv-5wph21"
	patched    = "my87iirg-m09oa2"
	pooled     = "my87iisd-le50mw"
	linked     = "my87iitg-ekoyap" // waits for the link box
	packed     = "my87iihg-al96c3" // ann has taken it
)

// TestTasks opens the files that version 1 has beside the Inbox's own: the ledger,
// a pack, a patch, a pause, a group and a link. Then it finishes what was open.
func TestTasks(t *testing.T) {
	bed := testbed.New(t)
	expect.OK(t, os.CopyFS(bed.Path(".pi"), os.DirFS("testdata/v1-tasks")))
	sh := bed.Shell(bed.Program("sh"))

	sh.Do(0, "xfer wait --name lead "+answered+" --raw", "the answer")
	sh.Do(0, "xfer ask worker Is it closed --key first -q --name lead", answered)
	sh.Do(5, "xfer wait --name lead "+questioned, "Main or next")
	sh.Do(0, "xfer thread --name lead "+questioned, "Is it closed", "Which branch")
	sh.Do(4, "xfer wait --name lead "+cancelled, "cancelled")
	sh.Do(0, "xfer tasks --name lead --json", patched, `"deadline":"2126-01-01T`)
	sh.Do(0, "xfer inbox show "+patched+" --name worker", "a.txt")
	sh.Do(0, "xfer tasks --name lead", "worker (down and paused)")
	sh.Do(0, "xfer inbox restore "+packed+" --name ann")
	sh.Do(0, "xfer inbox take --name ann", `"summary":"note 1"`)

	sh.Do(0, "xfer group list --json", `"members":["ann","worker"]`)
	ann := bed.Shell(bed.Command("up", "--name", "ann", "--", "sh"))
	arrives(t, bed, "ann", pooled)
	ann.Do(0, "xfer reply "+pooled+" Reviewed")
	sh.Do(0, "xfer wait --name lead "+pooled, "Reviewed")

	far := testbed.New(t)
	far.Up("far")
	serve := argv.Join(far.Binary, "link", "serve", "--peer", "home", "--dir", string(far.Dir))
	t.Cleanup(func() { bed.Run("link", "down", "box") })
	bed.Run("link", "add", "box", "--command", serve)
	arrives(t, far, "far", linked)
}

func arrives(t *testing.T, bed *testbed.Bed, name, id string) {
	t.Helper()
	expect.Eventually(t, id+" to reach "+name, func() bool {
		pending := bed.Pending(name)
		return len(pending) == 1 && pending[0].ID == id
	})
}
