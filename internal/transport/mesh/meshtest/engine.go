// Package meshtest runs the real Rivet engine and unmodified rivetkit for
// tests, on loopback and with their data in a temporary directory.
//
// It finds them in the directory that XFER_TEST_RIVET names, which install.sh
// fills. Without that variable a test is skipped, or fails if CI is set.
package meshtest

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// The versions of the engine that install.sh provides. The installed rivetkit has version V2.
const (
	V2 = "2.3.19"
	V3 = "3.1.1"
)

// lifetime is how long a child process may run before it is killed.
const lifetime = 10 * time.Minute

// An Engine is a Rivet engine that lives until its test ends.
type Engine struct {
	Version, URL, Token string

	t       testing.TB
	dir     string
	argv    []string
	process *process
}

// StartEngine starts an engine of version [V2] or [V3] and waits until it serves.
func StartEngine(t testing.TB, version string) *Engine {
	t.Helper()
	binaries, _ := filepath.Glob(filepath.Join(modules(t, version), "@rivetkit", "engine-cli-*", "rivet-engine"))
	if len(binaries) == 0 {
		t.Fatalf("engine %s is not in XFER_TEST_RIVET; run internal/transport/mesh/meshtest/install.sh on that directory", version)
	}
	ports := freePorts(t, 3)
	e := &Engine{Version: version, URL: fmt.Sprintf("http://127.0.0.1:%d", ports[0]), Token: rand.Text(), t: t, dir: t.TempDir()}
	// If its config file is missing, the engine silently uses its defaults, and listens on every interface.
	config := filepath.Join(e.dir, "config.json")
	check(t, os.WriteFile(config, e.config(version, ports), 0o600))
	e.argv = []string{binaries[0], "--config", config}
	if version == V2 {
		e.argv = append(e.argv, "start")
	} else {
		check(t, os.Mkdir(filepath.Join(e.dir, "log"), 0o700))
		check(t, os.Mkdir(filepath.Join(e.dir, "obj"), 0o700))
	}
	t.Cleanup(e.Kill)
	e.Start()
	return e
}

func (e *Engine) config(version string, ports []int) []byte {
	// On a machine whose CPUs are busy, engine 2 stops starting actors unless
	// its load shedding is flattened. The curve has to fall, if only by one.
	runtime := `"force_shutdown_duration": 2, "worker_load_shedding_curve": [[700, 1000], [900, 999]]`
	storage := fmt.Sprintf(`"file_system": {"path": %q}`, filepath.Join(e.dir, "db"))
	if version != V2 {
		runtime = `"force_shutdown_duration": 5`
		storage = fmt.Sprintf(`"storage": {"log_directory": %q, "auto_provision_partitions": 1, "balancing": {"enabled": true},
			"write_to_cold_after_ms": 1000, "stop_timeout_ms": 2000, "stop_teardown_ms": 1000},
			"object_storage": {"primary": {"file_system": {"path": %q}}}`, filepath.Join(e.dir, "log"), filepath.Join(e.dir, "obj"))
	}
	return fmt.Appendf(nil, `{
		"auth": {"admin_token": %[1]q},
		"telemetry": {"enabled": false},
		"guard": {"host": "127.0.0.1", "port": %[2]d},
		"api_peer": {"host": "127.0.0.1", "port": %[3]d},
		"metrics": {"host": "127.0.0.1", "port": %[4]d},
		"topology": {"datacenter_label": 1, "datacenters": {"default": {"datacenter_label": 1, "is_leader": true,
			"public_url": "http://127.0.0.1:%[2]d", "peer_url": "http://127.0.0.1:%[3]d"}}},
		"runtime": {"worker_shutdown_duration": 1, "guard_shutdown_duration": 1, %[5]s},
		%[6]s
	}`, e.Token, ports[0], ports[1], ports[2], runtime, storage)
}

// Kill ends the engine as kill -9 does. It does nothing if the engine is not running.
func (e *Engine) Kill() {
	if e.process != nil {
		e.process.kill()
		e.process = nil
	}
}

// Stop ends the engine with SIGTERM. Use it to restart engine [V3], which may
// hang at its next start if it is killed in its first seconds.
func (e *Engine) Stop() {
	e.t.Helper()
	check(e.t, e.process.cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-e.process.exited:
	case <-time.After(expect.Patience):
		e.t.Fatalf("the engine did not stop:\n%s", e.process.output())
	}
	e.Kill()
}

// Start restarts a stopped or killed engine, with the same ports and data, and waits until it serves.
func (e *Engine) Start() {
	e.t.Helper()
	e.process = newProcess(e.t, e.dir, e.argv...)
	e.process.start()
	for deadline := time.Now().Add(expect.Patience); !e.ready(); {
		select {
		case <-e.process.exited:
			e.t.Fatalf("the engine exited:\n%s", e.process.output())
		case <-time.After(20 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			e.t.Fatalf("the engine did not come up:\n%s", e.process.output())
		}
	}
}

// ready reports whether the engine's API answers. It does not use /health, which answers before the API does.
func (e *Engine) ready() bool {
	req, err := http.NewRequest(http.MethodGet, e.URL+"/actors?name=x&namespace=default", nil)
	check(e.t, err)
	req.Header.Set("Authorization", "Bearer "+e.Token)
	req.Close = true
	resp, err := (&http.Client{Timeout: 5 * time.Second}).Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// modules returns the node_modules directory that holds version.
func modules(t testing.TB, version string) string {
	t.Helper()
	root := os.Getenv("XFER_TEST_RIVET")
	if root == "" {
		const why = "this test needs the Rivet engine: run internal/transport/mesh/meshtest/install.sh DIR, and set XFER_TEST_RIVET=DIR"
		if os.Getenv("CI") != "" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	dir, err := filepath.Abs(filepath.Join(root, version, "node_modules"))
	check(t, err)
	return dir
}

// freePorts returns n free ports. They are below the system's ephemeral range, so that no outgoing connection
// takes one while its engine is down.
func freePorts(t testing.TB, n int) []int {
	t.Helper()
	var ports []int
	for tries := 0; len(ports) < n; tries++ {
		port := 10000 + mathrand.N(20000)
		address := fmt.Sprintf("127.0.0.1:%d", port)
		// Holding the UDP port of the same number keeps other tests from choosing it.
		claim, err := net.ListenPacket("udp", address)
		var l net.Listener
		if err == nil {
			t.Cleanup(func() { claim.Close() })
			l, err = net.Listen("tcp", address)
		}
		if err == nil {
			l.Close()
			ports = append(ports, port)
		} else if tries > 100 {
			t.Fatal(err)
		}
	}
	return ports
}

// A process is a child with an empty environment, a temporary home and a log file.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    *os.File
	cancel context.CancelFunc
	exited chan struct{}
}

func newProcess(t testing.TB, dir string, argv ...string) *process {
	t.Helper()
	log, err := os.CreateTemp(dir, "*.log")
	check(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = dieWithParent()
	return &process{t: t, cmd: cmd, log: log, cancel: cancel, exited: make(chan struct{})}
}

func (p *process) start() {
	p.t.Helper()
	defer p.log.Close()
	if err := p.cmd.Start(); err != nil {
		close(p.exited)
		p.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // it ends by being killed
		close(p.exited)
	}()
}

func (p *process) kill() {
	p.cancel()
	<-p.exited
}

// output returns the end of the log.
func (p *process) output() []byte {
	data, _ := os.ReadFile(p.log.Name())
	return data[max(0, len(data)-4096):]
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
