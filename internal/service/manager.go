package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

var (
	// ErrNoManager is wrapped by the error of [Detect] when no manager answers. If services are installed, the
	// user evidently has a manager, and Detect returns a different error.
	ErrNoManager    = errors.New("no service manager for this user")
	errNotInstalled = errors.New("no service is installed")
)

// A Manager is the current user's service manager.
type Manager struct {
	format  string
	dir     string // where service files live
	ext     string
	environ []string
	driver  driver
}

// A driver implements the operations that differ between systemd and launchd.
type driver interface {
	// parse reads the name, the command, the environment and the paths back from a service file.
	parse(file []byte) Spec
	// enable makes the manager run file at every login.
	enable(ctx context.Context, label, file string) error
	restart(ctx context.Context, label, file string) error
	// remove stops the service, deletes its file, and makes the manager forget it.
	remove(ctx context.Context, label, file string) error
	state(ctx context.Context, label string) (state string, pid int, err error)
}

// Detect returns the service manager of the user whose home directory is home. It runs systemctl or launchctl in
// the environment env, and fails if the manager does not answer.
func Detect(ctx context.Context, home string, env []string) (*Manager, error) {
	return detect(ctx, runtime.GOOS, home, env)
}

func detect(ctx context.Context, goos, home string, env []string) (*Manager, error) {
	m := &Manager{environ: env}
	var err error
	if goos == "darwin" {
		d := launchd{tool{"launchctl", env}, "gui/" + strconv.Itoa(os.Getuid())}
		m.format, m.driver, m.dir, m.ext = "launchd", d, filepath.Join(home, "Library", "LaunchAgents"), ".plist"
		_, err = d.launchctl.run(ctx, "print", d.domain)
	} else {
		config := argv.Getenv(env, "XDG_CONFIG_HOME")
		if !filepath.IsAbs(config) {
			config = filepath.Join(home, ".config")
		}
		d := systemd{tool{"systemctl", env}}
		m.format, m.driver, m.dir, m.ext = "systemd", d, filepath.Join(config, "systemd", "user"), ".service"
		_, err = d.run(ctx, "show", "--property=Version")
	}
	if err == nil {
		return m, nil
	}
	if names, _ := m.names(); len(names) > 0 {
		return nil, fmt.Errorf("services are installed in %s, but %s does not answer (%w); log in as their user, since su, sudo and ssh may give no session",
			m.dir, m.format, err)
	}
	return nil, fmt.Errorf("%w (%w); run `xfer up --name NAME` instead, in a terminal, in tmux or under your own supervisor", ErrNoManager, err)
}

// Format returns "systemd" or "launchd".
func (m *Manager) Format() string { return m.format }

func (m *Manager) file(name string) string {
	return filepath.Join(m.dir, label(name)+m.ext)
}

// Install writes the service file for spec.Name, replacing any existing one, and starts or restarts the service.
// If the manager reports that the start failed, Install restores the previous service, or removes the new one if
// there was none, and returns an error that quotes the log. systemd reports only once the daemon is ready, but
// launchd does not wait for the daemon.
func (m *Manager) Install(ctx context.Context, spec Spec) error {
	content, err := Render(m.format, spec)
	if err != nil {
		return err
	}
	previous, err := os.ReadFile(m.file(spec.Name))
	if durable.IgnoreMissing(err) != nil {
		return err
	}
	logged, err := createLog(spec.LogFile)
	if err != nil {
		return err
	}
	if err = m.load(ctx, spec.Name, content); err == nil {
		return nil
	}
	err = startError(spec, logged, err)
	// Left in place, the service would fail again every second.
	ctx = context.WithoutCancel(ctx)
	if previous != nil {
		return errors.Join(err, m.load(ctx, spec.Name, previous))
	}
	if undoErr := m.Uninstall(ctx, spec.Name); !errors.Is(undoErr, errNotInstalled) {
		return errors.Join(err, undoErr)
	}
	return err
}

func (m *Manager) load(ctx context.Context, name string, content []byte) error {
	if err := durable.MkdirAll(m.dir); err != nil {
		return err
	}
	if err := durable.WriteFile(m.file(name), content, 0o644); err != nil {
		return err
	}
	if err := m.driver.enable(ctx, label(name), m.file(name)); err != nil {
		return err
	}
	return m.driver.restart(ctx, label(name), m.file(name))
}

// installed returns what the service file of name records.
func (m *Manager) installed(name string) (Spec, error) {
	content, err := os.ReadFile(m.file(name))
	if errors.Is(err, fs.ErrNotExist) {
		return Spec{}, fmt.Errorf("%w for %q; run `xfer service install` with that --name", errNotInstalled, name)
	}
	return m.driver.parse(content), err
}

// Uninstall stops the service of name and removes it. Its log stays.
func (m *Manager) Uninstall(ctx context.Context, name string) error {
	if _, err := m.installed(name); err != nil {
		return err
	}
	return m.driver.remove(ctx, label(name), m.file(name))
}

// Restart starts the service of name, stopping it first if it runs.
func (m *Manager) Restart(ctx context.Context, name string) error {
	spec, err := m.installed(name)
	if err != nil {
		return err
	}
	logged, err := createLog(spec.LogFile)
	if err != nil {
		return err
	}
	if err := m.driver.restart(ctx, label(name), m.file(name)); err != nil {
		return startError(spec, logged, err)
	}
	return nil
}

// Status is the state of one name's service.
type Status struct {
	Name      string `json:"name"`
	Manager   string `json:"manager"`
	Unit      string `json:"unit"` // what systemctl or launchctl calls it
	File      string `json:"file"`
	Installed bool   `json:"installed"`
	Running   bool   `json:"running"`
	State     string `json:"state,omitempty"` // as the manager reports it
	PID       int    `json:"pid,omitempty"`
	// Failure is the last line of the log, if the service has stopped with an error.
	Failure string `json:"failure,omitempty"`

	Executable string   `json:"executable,omitempty"`
	Args       []string `json:"-"`
	Env        []string `json:"-"`
	WorkDir    string   `json:"work_dir,omitempty"`
	LogFile    string   `json:"log_file,omitempty"`
	// If the executable or the working directory is gone, the next start fails. Installing again fixes that.
	ExecutableGone bool `json:"executable_gone,omitempty"`
	WorkDirGone    bool `json:"work_dir_gone,omitempty"`
}

// Status returns the state of name's service. It is not an error if no service is installed.
func (m *Manager) Status(ctx context.Context, name string) (Status, error) {
	s := Status{Name: name, Manager: m.format, Unit: label(name), File: m.file(name)}
	spec, err := m.installed(name)
	if errors.Is(err, errNotInstalled) {
		return s, nil
	}
	if err != nil {
		return s, err
	}
	s.Installed, s.Env = true, spec.Env
	s.Executable, s.Args, s.WorkDir, s.LogFile = spec.Executable, spec.Args, filepath.Clean(spec.WorkDir), spec.LogFile
	_, err = exec.LookPath(s.Executable)
	s.ExecutableGone = err != nil
	_, err = os.Stat(s.WorkDir)
	s.WorkDirGone = err != nil
	s.State, s.PID, err = m.driver.state(ctx, label(name))
	var last strings.Builder
	if s.Running = s.PID != 0; !s.Running && copyTail(&last, s.LogFile, 1, 0) == nil {
		if text, failed := strings.CutPrefix(last.String(), "❌"); failed || strings.HasPrefix(text, `{"error":`) {
			s.Failure = strings.TrimSpace(text)
		}
	}
	return s, err
}

// List reports on every service that [Manager.Install] wrote.
func (m *Manager) List(ctx context.Context) ([]Status, error) {
	names, err := m.names()
	if err != nil {
		return nil, err
	}
	list := make([]Status, len(names))
	for i, name := range names {
		if list[i], err = m.Status(ctx, name); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (m *Manager) names() (names []string, err error) {
	entries, err := os.ReadDir(m.dir)
	if durable.IgnoreMissing(err) != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), labelPrefix) || !entry.Type().IsRegular() {
			continue
		}
		file := filepath.Join(m.dir, entry.Name())
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if name := m.driver.parse(content).Name; m.file(name) == file {
			names = append(names, name)
		}
	}
	return names, nil
}

// LingerHint returns advice on how to keep services running while the user is logged out. It returns "" if they
// already keep running, and under launchd, which has no such setting.
func (m *Manager) LingerHint(ctx context.Context) string {
	if m.format != "systemd" {
		return ""
	}
	// loginctl fails for a user who neither lingers nor is logged in.
	out, _ := tool{"loginctl", m.environ}.run(ctx, "show-user", "--property=Linger", strconv.Itoa(os.Getuid()))
	if property(out, "Linger") == "yes" {
		return ""
	}
	return "the service stops when you log out; to keep it running, and start it at boot, run `loginctl enable-linger`"
}
