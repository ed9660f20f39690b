package scaffold

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

func TestThePluginBuildsAndPassesAsWritten(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "My Plugin")
	paths, err := Write(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
	goIn(t, dir, "test", "./...")
	goIn(t, dir, "build")
	plugin := sdktest.StartCommand(t, sdk.Config{}, filepath.Join(dir, "my-plugin"))
	result, err := plugin.Handle(t.Context(), sdk.Handoff{Kind: sdk.Task, Sender: sdktest.Verified("lead")})
	if err != nil || result.Reply == nil || !strings.HasPrefix(result.Reply.Document, "Hello, lead.") {
		t.Errorf("Handle = %+v, %v; want a greeting", result.Reply, err)
	}
}

func goIn(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOWORK=off", "GOFLAGS=-mod=readonly -buildvcs=false")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, out)
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	dir := t.TempDir()
	mine := filepath.Join(dir, "go.mod")
	if err := os.WriteFile(mine, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Write(dir); err == nil || !strings.Contains(err.Error(), mine) {
		t.Errorf("error = %v, want one that names %s", err, mine)
	}
	entries, _ := os.ReadDir(dir)
	if data, _ := os.ReadFile(mine); len(entries) != 1 || string(data) != "mine" {
		t.Errorf("the directory now holds %v, and go.mod %q", entries, data)
	}
}

func TestNames(t *testing.T) {
	for dir, want := range map[string]string{"a/notify": "notify", "--Odd.name!": "odd-name", "交接": "plugin", ".": "scaffold"} {
		if got, err := nameFor(dir); got != want || err != nil {
			t.Errorf("name for %q = %q, %v; want %q", dir, got, err, want)
		}
	}
}
