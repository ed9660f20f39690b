// Package nodeplugin_test runs the Node plugin through the real protocol.
package nodeplugin_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

func TestNodePlugin(t *testing.T) {
	node, err := exec.LookPath("node")
	if err == nil {
		_, err = os.Stat("node_modules/@grpc/grpc-js")
	}
	if err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skipf("needs node, and npm install in this directory: %v", err)
	}
	dir := t.TempDir()
	plugin := sdktest.StartCommand(t, sdk.Config{Dir: dir, JSON: []byte(`{"path": "out/seen.jsonl", "forward": "next"}`)}, node, "plugin.js")
	plugin.Timeout = 2 * time.Minute

	if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); err == nil || sdk.IsPermanent(err) || !strings.Contains(err.Error(), "ENOENT") {
		t.Errorf("with no directory to write in, error = %v; want ENOENT, to be retried", err)
	}
	if err := os.Mkdir(filepath.Join(dir, "out"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, h := range []sdk.Handoff{
		{ID: "a", Kind: sdk.Task, Sender: sdktest.Verified("lead"), Summary: "交接🙂", Document: strings.Repeat("x", 16<<20)},
		{ID: "b", Sender: sdktest.Unverified("lead"), Attempt: 2},
	} {
		if _, err := plugin.Handle(t.Context(), h); err != nil {
			t.Fatal(err)
		}
	}
	if sent := plugin.Sent(); len(sent) != 2 || sent[0].To != "next" || !sent[0].Forwarded {
		t.Errorf("the plugin sent %d Handoffs, want two forwards to next", len(sent))
	}
	want := `{"id":"a","kind":"task","claimed":"lead","verified":true,"summary":"交接🙂","bytes":16777216,"attempt":1}
{"id":"b","kind":"notification","claimed":"lead","verified":false,"summary":"","bytes":0,"attempt":2}
`
	if got, err := os.ReadFile(filepath.Join(dir, "out/seen.jsonl")); string(got) != want {
		t.Errorf("the plugin wrote (%v):\n%swant:\n%s", err, got, want)
	}
}
