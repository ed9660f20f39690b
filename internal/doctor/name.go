package doctor

import (
	"context"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// longUnread is the age at which a pending Handoff has probably been missed.
const longUnread = 24 * time.Hour

// name examines one name's daemon, Inbox, handlers and outbox.
func (x *exam) name(ctx context.Context, name string) {
	s, err := view.StatusOf(x.Dir, name)
	if err != nil {
		x.note(Fault, "inbox", "make it a regular file that you can read and write", "%q: %v", name, err)
		return
	}
	switch {
	case s.Running:
		x.note(OK, "daemon", "", "%q runs as pid %d, with %d pending", name, s.PID, s.Pending)
	case s.Unreachable != "":
		x.note(Fault, "daemon", "restart it, or run doctor outside the sandbox", "%q does not answer: %s", name, s.Unreachable)
	case x.owed(s) > 0:
		x.note(Fault, "daemon", x.start(name), "%q is down, and has %s", name, inert.Count(x.owed(s), "open task"))
	case x.Name != "":
		x.note(Warning, "daemon", x.start(name), "%q is not running", name)
	}
	if s.Paused && x.owed(s) > 0 {
		x.note(Warning, "daemon", x.Dir.Command("resume", name), "%q is paused, and has %s", name, inert.Count(x.owed(s), "open task"))
	}
	if s.ConfigError != "" {
		x.note(Fault, "config", "correct that, then run: "+x.Dir.Command("reload", name), "%q rejected its last reload: %s", name, s.ConfigError)
	}
	for _, path := range []string{x.Dir.Socket(name), s.Inbox, identity.KeyPath(x.Dir, name)} {
		if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o077 != 0 {
			x.note(Warning, "modes", argv.Join("chmod", "600", path), "%s has mode %04o, and should be private (0600)", path, info.Mode().Perm())
		}
	}
	x.mail(s)
	x.handlers(s)
	if s.Mesh != "" {
		x.mesh(ctx, s)
	}
}

func (x *exam) mail(s view.Status) {
	take := x.Dir.Command("inbox", "take", "--name", s.Name)
	if age := time.Since(s.OldestPending.Time); !s.OldestPending.IsZero() && age > longUnread {
		x.note(Warning, "inbox", take, "%q has %d pending, the oldest unread for %.0f hours", s.Name, s.Pending, age.Hours())
	}
	if s.Damaged > 0 {
		x.note(Warning, "inbox", take, "%q has %d damaged lines to set aside", s.Name, s.Damaged)
	}
	save := take + " >> " + argv.Join(s.Name+"-taken.jsonl")
	if s.InboxFull {
		x.note(Fault, "inbox", save, "%q refuses new messages, since %d of its %d bytes are pending; take some, or raise max_pending_mib and reload", s.Name, s.InboxBytes, s.InboxLimit)
	} else if s.InboxBytes > s.InboxLimit/5*4 {
		x.note(Warning, "inbox", save, "%q is nearly full: %d of its %d bytes are pending", s.Name, s.InboxBytes, s.InboxLimit)
	}
	lost := 0
	for _, kept := range s.Outbox {
		if kept.State != ledger.Waiting {
			lost++
		}
	}
	if waiting := len(s.Outbox) - lost; waiting > 0 && !s.Running && s.Unreachable == "" {
		x.note(Warning, "outbox", x.start(s.Name), "%q is not running, so %d messages that it sent with --keep cannot go out", s.Name, waiting)
	}
	if lost > 0 {
		x.note(Warning, "outbox", x.Dir.Command("status", "--name", s.Name), "%q gave up on sending %d messages in the last week", s.Name, lost)
	}
}

func (x *exam) mesh(ctx context.Context, s view.Status) {
	fix := x.Dir.Command("mesh", "status", "--name", s.Name)
	if s.Mesh != wire.MeshConnected {
		x.note(Fault, "mesh", fix, "%q is off the Mesh: %s", s.Name, s.Mesh)
		return
	}
	c, err := mesh.NewClient(x.Mesh)
	if err != nil { // The daemon got its Mesh engine from flags, so we cannot test it from here.
		x.note(OK, "mesh", "", "%q says that it is connected", s.Name)
	} else if r := c.Check(ctx, s.Name); r.Reachable {
		x.note(OK, "mesh", "", "%q can be reached", s.Name)
	} else {
		x.note(Fault, "mesh", r.Fix, "%q cannot be reached: %s", s.Name, r.Problem)
	}
}
