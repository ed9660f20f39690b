package agents_test

import (
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func filesIn(t *testing.T, b *testbed.Bed) map[string]string {
	files := map[string]string{}
	expect.OK(t, fs.WalkDir(os.DirFS(b.Home), ".", func(path string, _ fs.DirEntry, err error) error {
		files[path] = b.Read(path)
		return err
	}))
	return files
}

func TestInstallUpgradesTheRelease(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write(".claude/settings.json", `{"hooks": {}} // mine`)
	b.Write(".codex/config.toml", "model = 'mine'\n")
	b.Write(".cursor/mcp.json", `{"mcpServers": {"other": {}}}`)
	b.Write(".config/opencode/opencode.jsonc", "{}")
	original := filesIn(t, b)
	for _, host := range []string{"claude", "codex", "cursor", "opencode"} {
		b.With(testbed.V1.Binary(t)).Run("install", "--host", host, "--name", "worker")
	}
	if report := b.Run("doctor"); strings.Count(report, "earlier release") != 4 {
		t.Errorf("doctor says: %s", report)
	}

	b.Run("install", "--allow")
	for path, content := range filesIn(t, b) {
		if strings.HasSuffix(path, ".xfer-backup") || strings.Contains(content, testbed.V1.Binary(t)) {
			t.Errorf("%s is left from the release", path)
		}
	}
	expect.Contains(t, b.Read(".claude/settings.json"), "/xfer hook --host claude --name worker --wait 8h", "PostToolUse", "rewakeMessage")
	expect.Contains(t, b.Read(".codex/config.toml"), "CODEX_HOME", "approve")
	if report := b.Run("doctor"); strings.Contains(report, "earlier release") {
		t.Errorf("doctor says: %s", report)
	}

	b.Run("uninstall")
	if got := filesIn(t, b); !maps.Equal(got, original) {
		t.Errorf("the home holds\n%q\nwant\n%q", got, original)
	}
}

func TestInstallWritesABindMountedFileInPlace(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	if out, err := b.Program(testbed.Need(t, "unshare"), "-rm", "true").CombinedOutput(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("needs a mount namespace: %s", out)
	}
	b.Write(".claude.json", "")
	b.Write("outside.json", `{"mine": 1}`)
	b.Shell(b.Program("unshare", "-rm", "sh")).Do(0, "mount --bind outside.json .claude.json && xfer install --host claude")
	expect.Contains(t, b.Read("outside.json"), `"mine"`, "mcpServers")
}
