// Package doctor looks for the faults that keep Handoffs from arriving or from being noticed, and says how to fix
// each. It fixes nothing itself. Start reading at [Examine].
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
)

// A Level is how much a Finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Fault   Level = "fault"
)

// A Finding is the result of one check. Fix is set unless the level is OK.
type Finding struct {
	Level  Level  `json:"level"`
	Check  string `json:"check"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A Patient is the installation to examine.
type Patient struct {
	Dir registry.Dir
	// Name is empty to examine every name in Dir.
	Name       string
	ConfigFile string
	User       hosts.User
	Mesh       mesh.Source

	// ConfigError is the fault in the config file or the name that would stop a daemon, if any.
	ConfigError error
	// StartHandler starts a handler's plugin as the daemon would.
	StartHandler func(ctx context.Context, handler string) error
}

type exam struct {
	Patient
	ledger *ledger.Ledger
	// installed has the services, by name.
	installed map[string]service.Status
	findings  []Finding
}

// Examine runs every check and returns the findings. As side effects, it syncs the ledger with the Inboxes and
// starts the handlers' plugins to test them.
func Examine(ctx context.Context, p Patient) []Finding {
	x := &exam{Patient: p, ledger: mailbox.Open(p.Dir, "").Ledger(), installed: map[string]service.Status{}}
	x.directory()
	x.peers()
	x.config(ctx)
	x.tasks()
	x.services(ctx)
	for _, name := range x.names() {
		x.name(ctx, name)
	}
	x.groups()
	x.links()
	x.hosts()
	return x.findings
}

func (x *exam) note(level Level, check, fix, format string, args ...any) {
	x.findings = append(x.findings, Finding{Level: level, Check: check, Detail: fmt.Sprintf(format, args...), Fix: fix})
}

func (x *exam) directory() {
	const check = "directory"
	dir := string(x.Dir)
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		x.note(OK, check, "", "%s does not exist yet; the first daemon creates it", dir)
	case err != nil:
		x.note(Fault, check, "choose another with --dir or XFER_DIR", "%v", err)
	case !info.IsDir():
		x.note(Fault, check, "move it away, or choose another with --dir or XFER_DIR", "%s is not a directory", dir)
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid():
		x.note(Fault, check, argv.Join("sudo", "chown", "-R", fmt.Sprint(os.Getuid()), dir), "%s belongs to another user", dir)
	case info.Mode().Perm() != 0o700:
		x.note(Fault, check, argv.Join("chmod", "700", dir), "%s has mode %04o, and should be private (0700)", dir, info.Mode().Perm())
	default:
		x.note(OK, check, "", "%s is private", dir)
	}
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < 1<<20 {
		x.note(Fault, "disk", "free some space on it; nothing that was stored is lost", "the disk of %s is full, so new messages are refused", dir)
	}
	// A name of one letter shows whether any name fits.
	if err := x.Dir.CheckSocket(cmp.Or(x.Name, "a")); err != nil {
		x.note(Fault, "socket path", "use a shorter --dir, XFER_DIR or name", "%v", err)
	}
}

func (x *exam) peers() {
	peers, _ := x.Dir.Peers() // The directory check reports why the directory cannot be read.
	alive := 0
	for _, peer := range peers {
		switch err := peer.Probe(); {
		case err == nil:
			alive++
		case !registry.IsDead(err):
			x.note(Fault, "peers", "allow Unix sockets in this sandbox, or use the MCP server", "cannot connect to %q: %v", peer.Name, err)
		case peer.Metadata.PeerKind() == registry.KindLink:
			x.note(Warning, "peers", "restore the Link from pi, or run /xfer gc there", "the SSH Link to %q is stale", peer.Name)
		default:
			x.note(Warning, "peers", x.Dir.Command("gc"), "%q is stale: nobody listens on its socket", peer.Name)
		}
	}
	if apart := x.Dir.Apart(registry.DefaultIn(x.User.Home)); apart != "" {
		x.note(Warning, "peers", "to reach them, unset XFER_DIR and leave out --dir", "%s", apart)
	}
	if alive == len(peers) {
		x.note(OK, "peers", "", "%d alive, and none stale", alive)
	}
}

func (x *exam) config(ctx context.Context) {
	c, err := config.Load(x.ConfigFile)
	switch err := cmp.Or(err, x.ConfigError); {
	case err != nil:
		x.note(Fault, "config", "edit the file, then run xfer config check", "%v", err)
		return
	case c.Path == "":
		x.note(OK, "config", "", "there is no %s, so no handlers", config.DefaultPath())
	default:
		x.note(OK, "config", "", "%s is valid", c.Path)
	}
	isInUse := slices.ContainsFunc(x.Dir.KnownNames(), func(name string) bool {
		live, _ := control.Status(x.Dir, name)
		return live.Config == c.Path && len(live.Handlers) > 0
	})
	for _, h := range c.Handlers {
		if isInUse && slices.ContainsFunc(h.PassEnv, func(name string) bool { return os.Getenv(name) == "" }) {
			continue // The running daemon may have that variable, and it reports whether the plugin works.
		}
		if err := x.StartHandler(ctx, h.Name); err != nil {
			x.note(Fault, "plugin", "correct that, then run: "+argv.Join("xfer", "config", "check", c.Path), "%s does not start: %v", h.Name, err)
		} else {
			x.note(OK, "plugin", "", "%s starts", h.Name)
		}
	}
}

func (x *exam) tasks() {
	const check = "ledger"
	switch err := x.ledger.Check(); {
	case errors.Is(err, ledger.ErrDamaged):
		x.note(Fault, check, x.Dir.Command("doctor", "--rebuild"), "%v", err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		x.note(Warning, check, "run doctor outside the sandbox", "%v", err)
	case err != nil:
		x.note(Fault, check, "fix that, then run doctor again", "%v", err)
	default:
		_ = x.ledger.SyncAll() // The check of each name reports an Inbox that cannot be read.
		x.note(OK, check, "", "the tasks and the waiting messages can be read")
	}
}

func (x *exam) names() []string {
	if x.Name != "" {
		return []string{x.Name}
	}
	names := append(x.Dir.InboxNames(), x.Dir.KnownNames()...)
	slices.Sort(names)
	return slices.Compact(names)
}
