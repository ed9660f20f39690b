package identity

import (
	"os"
	"slices"
	"sync"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A Gate decides which processes may send under the name that a daemon holds.
type Gate struct {
	Dir  registry.Dir
	Name string

	mu sync.Mutex // makes checking and replacing the attachment one step
}

// Admit returns nil if caller may send under the name: caller is this process, descends from it, or is in the
// attached process tree. A caller that has a name of its own, or has a nearer ancestor with a name, is refused,
// because it sends under that name instead.
//
// Every method of Gate refuses with a [*handoff.Refusal]. Any other error is a failure in this process, and the
// caller may retry.
func (g *Gate) Admit(caller *Peer) error {
	l, err := caller.lineage()
	if err != nil {
		return err
	}
	if ok, err := g.reaches(l, os.Getpid()); ok || err != nil {
		return err
	}
	a, ok, err := attached(g.Dir, g.Name)
	if ok {
		ok, err = g.reaches(l, a.PID)
	}
	if ok || err != nil {
		return err
	}
	return handoff.Refusef("this process cannot send as %q: it is not attached to that daemon, and does not descend from it", g.Name)
}

// reaches reports whether root is in l, with no nearer process that has a name.
func (g *Gate) reaches(l lineage, root int) (ok bool, shortage error) {
	between, ok := l.below(root)
	if !ok || len(between) == 0 {
		return ok, nil
	}
	names, err := g.Dir.List()
	if err != nil {
		return false, retry.Shortage(err)
	}
	attachments, err := between.attachments(names)
	if err != nil || slices.ContainsFunc(attachments, func(a Attachment) bool { return a.Name != g.Name }) {
		return false, err
	}
	holds, err := between.holdsOneOf(names)
	return err == nil && !holds, err
}

// Attach attaches the process pid and its descendants to the name, and saves the attachment. pid must be caller or
// one of its ancestors. Attach refuses if another live process is already attached.
func (g *Gate) Attach(caller *Peer, pid int) error {
	if caller == nil {
		return handoff.Refusef("the kernel does not say which process is asking")
	}
	l, err := caller.lineage()
	if err != nil {
		return err
	}
	i := l.index(pid)
	if i < 0 {
		return handoff.Refusef("pid %d is neither the calling process nor one of its ancestors", pid)
	}
	root := l[i]
	if pid == 1 || isSSH(root.command) || slices.Contains(serviceManagers, root.command) {
		return handoff.Refusef("pid %d (%s) starts unrelated programs, which could all send as %q; name the agent's own process with --pid",
			pid, root.command, g.Name)
	}
	boot, err := bootID()
	if err != nil {
		return err
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	switch a, ok, err := attached(g.Dir, g.Name); {
	case err != nil || a.PID == pid:
		return err
	case ok:
		return handoff.Refusef("pid %d (%s) is already attached to %q; run detach from there, or end that process; to have several scripts answer its tasks at once, start it with up --run SCRIPT --jobs N", a.PID, a.Command, g.Name)
	}
	data, err := wire.Encode(Attachment{Name: g.Name, PID: pid, Command: root.command, Start: root.start, Boot: boot})
	if err != nil {
		return err
	}
	return g.Dir.WriteState(g.Name, attachmentFile, data)
}

var serviceManagers = []string{
	"systemd", "launchd", "init", "runsvdir", "s6-svscan", "supervisord", "openrc-init", "tini", "dumb-init", "docker-init", "cron", "crond",
}

// Detach ends the attachment, if caller is inside the attached tree.
func (g *Gate) Detach(caller *Peer) error {
	l, err := caller.lineage()
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	a, ok, err := attached(g.Dir, g.Name)
	if err != nil {
		return err
	}
	if ok && !l.has(a.PID) {
		return handoff.Refusef("only pid %d (%s) and its descendants can end their attachment to %q", a.PID, a.Command, g.Name)
	}
	return durable.IgnoreMissing(os.Remove(g.Dir.State(g.Name, attachmentFile)))
}
