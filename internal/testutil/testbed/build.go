package testbed

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// module is the import path of this project.
const module = "github.com/xferadapterd/xfer-adapterd"

// builds is the folder for what this test binary builds.
var builds struct {
	sync.Mutex
	dir string
}

// Main is the TestMain of a package that uses a [Bed], [Build] or a [Release].
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "xfer-bin")
	if err != nil {
		panic(err)
	}
	builds.dir = dir
	if signal.Ignored(syscall.SIGHUP) { // under nohup, which the programs must not inherit
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	status := m.Run()
	os.RemoveAll(dir)
	os.Exit(status)
}

// Build returns the path of the program in a main package of this module, such as "cmd/xfer-adapterd", and
// compiles it if need be. The programs under cmd/ are all built into the same folder.
func Build(t testing.TB, pkg string, race bool) string {
	t.Helper()
	if path := os.Getenv("XFER_TEST_BINARY"); path != "" && pkg == "cmd/xfer-adapterd" {
		if !filepath.IsAbs(path) || filepath.Base(path) != "xfer-adapterd" {
			t.Fatalf("XFER_TEST_BINARY must be the absolute path of a file called xfer-adapterd, not %q", path)
		}
		return path
	}
	program := filepath.Join("plain", filepath.Base(pkg))
	if race {
		program = filepath.Join("race", filepath.Base(pkg))
	}
	if dir := os.Getenv("XFER_TEST_BIN"); dir != "" && exists(filepath.Join(dir, program)) {
		return filepath.Join(dir, program)
	}

	builds.Lock()
	defer builds.Unlock()
	path := filepath.Join(builds.dir, program)
	if !exists(path) {
		if strings.HasPrefix(pkg, "cmd/") {
			pkg = "cmd/..."
		}
		goBuild(t, ".", filepath.Dir(path), race, module+"/"+pkg)
	}
	return path
}

// goBuild compiles packages of the module that holds src into the folder out.
// It uses the same flags as scripts/test, so that the two share Go's cache.
func goBuild(t testing.TB, src, out string, race bool, packages ...string) {
	t.Helper()
	expect.OK(t, os.MkdirAll(out, 0o700))
	flag, cgo := "-race=false", "CGO_ENABLED=0"
	if race {
		flag, cgo = "-race", "CGO_ENABLED=1"
	}
	cmd := exec.Command("go", append([]string{"build", flag, "-ldflags=-s -w", "-o", out}, packages...)...)
	cmd.Dir, cmd.Env = src, append(os.Environ(), cgo)
	mustRun(t, cmd)
}

func mustRun(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
