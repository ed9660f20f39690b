package mailbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A Share is what came of one member's Handoff, in a send to all of a group.
type Share struct {
	Sent
	Err error
}

// IDs returns the id of each Handoff that was sent: one, or one for each member
// that was reached.
func (s Sent) IDs() []string {
	if s.Each == nil {
		return []string{s.ID}
	}
	var ids []string
	for _, share := range s.Each {
		if share.Err == nil {
			ids = append(ids, share.ID)
		}
	}
	return ids
}

// Audience returns whom a Handoff from m to an address can reach: that address,
// or the members of that group other than m, of which there must be one.
func (m *Mailbox) Audience(to handoff.Address) ([]handoff.Address, error) {
	if !to.Group {
		return []handoff.Address{to}, nil
	}
	g, err := m.Group(to.Name)
	if err != nil {
		return nil, err
	}
	var members []handoff.Address
	for _, name := range g.Besides(m.name) {
		members = append(members, handoff.Address{Name: name})
	}
	if members != nil {
		return members, nil
	}
	lack := "has no members"
	if g.Has(m.name) {
		lack += " but you"
	}
	return nil, fmt.Errorf("the group %q %s; add one with: %s", to, lack, m.dir.Command("group", "add", g.Name, "NAME"))
}

// toEach sends d to every member of its group with verb. It goes on past a member
// that it cannot reach, and then returns an error along with every Share.
func (m *Mailbox) toEach(ctx context.Context, d Draft, verb func(context.Context, Draft) (Sent, error)) (Sent, error) {
	all := Sent{To: d.To}
	members, err := m.Audience(d.To)
	if err != nil {
		return all, err
	}
	var failures []string
	for _, member := range members {
		own := d
		own.To, own.Each, own.ID = member, false, shareID(d.ID, member.Name)
		sent, err := verb(ctx, own)
		if sent.To = member; err != nil {
			sent.Outcome = transport.OutcomeOf(err)
			failures = append(failures, fmt.Sprintf("%q: %v", member, err))
		}
		all.Each, all.Notes = append(all.Each, Share{sent, err}), append(all.Notes, sent.Notes...)
	}
	first := all.Each[0].Err
	switch {
	case failures == nil:
		all.Outcome = all.Each[0].Outcome
		return all, nil
	case first != nil && !slices.ContainsFunc(all.Each, func(s Share) bool { return s.Err == nil || s.Err.Error() != first.Error() }):
		return Sent{To: d.To}, first // the fault is the Handoff's or its sender's
	}
	return all, fmt.Errorf("it reached %d of the %d members of %q; send it by name to %s",
		len(members)-len(failures), len(members), d.To, strings.Join(failures, "; and to "))
}

// shareID gives a member's Handoff an id that is the same whenever id is, so that
// a sender that repeats itself reaches each member once.
func shareID(id, member string) string {
	if id == "" {
		return ""
	}
	sum := sha256.Sum256(handoff.Netstrings(id, member))
	millis, _, _ := strings.Cut(id, "-")
	_, random, _ := strings.Cut(handoff.DeriveID(store.Now().Time, binary.BigEndian.Uint64(sum[:])), "-")
	return millis + "-" + random
}

// checkGroupOptions refuses an option of an ask that its address gives no meaning.
func checkGroupOptions(d Draft) error {
	switch pool := d.To.Group && !d.Each; {
	case d.Each && !d.To.Group:
		return fmt.Errorf("--each asks every member of a group, and %q is not one; write %q, or leave it out", d.To, "@"+d.To.Name)
	case d.Lease != 0 && !pool:
		return errors.New("--lease is for a task that one member of a group takes; ask @GROUP without --each, or leave it out")
	case d.AnySender && pool:
		return errors.New("only the member that holds a group's task can close it; leave out --any-sender")
	}
	return nil
}

// pooled makes request one for the pool of d's group, if d is to a group.
func pooled(d *Draft, request *task.Request) {
	if d.To.Group {
		request.Group, request.Lease = d.To.Name, cmp.Or(d.Lease, task.DefaultLease)
		d.Keep = 0 // the queue keeps it
	}
}

// queueFor is [Mailbox.route] for a group.
func (m *Mailbox) queueFor(d Draft, how manner) (transport.Transport, error) {
	if how.request == nil || how.request.Group == "" {
		return nil, fmt.Errorf("%q is a group, which only ask and tell can reach", d.To)
	}
	if _, err := m.Audience(d.To); err != nil {
		return nil, err
	}
	if d.IfRunning && !m.Running(d.To) {
		return nil, fmt.Errorf("no member of %q is running (without --if-running, the task waits for one)", d.To)
	}
	return &local.Queue{Dir: m.dir, Accept: (&Receiver{Append: m.enqueue, ledger: m.ledger}).Accept}, nil
}

// enqueue appends a task to the queue of the group that is its To.
func (m *Mailbox) enqueue(r *store.Record) (duplicate bool, err error) {
	r.Group = r.To
	w, err := store.OpenOn(m.dir.Queue(r.Group), m.ledger.FS).NewWriter(store.WriterOptions{})
	if err != nil {
		return false, err
	}
	defer w.Close() // what it saves is only a shortcut
	return w.Append(r)
}

// holdUp returns what keeps mail for an address from having its effect, if that
// is a pause, or a group with nobody to take a task.
func (m *Mailbox) holdUp(to handoff.Address) string {
	if to.Here() && m.dir.Paused(to.Name) {
		return pauseNote(m.dir, to.Name)
	}
	if !to.Group {
		return ""
	}
	members, _ := m.Audience(to)
	note := fmt.Sprintf("no member of %q is running; its tasks wait for one", to)
	for _, member := range members {
		if !m.Running(member) {
			continue
		}
		if !m.dir.Paused(member.Name) {
			return ""
		}
		note = fmt.Sprintf("every running member of %q is paused; its tasks wait for: %s", to, m.dir.Command("resume", member.Name))
	}
	return note
}

// receivers returns the names that have t, or may come to.
func (m *Mailbox) receivers(t task.Task) []string {
	if t.Group == "" {
		return []string{t.To.Name}
	}
	g, _ := m.dir.Group(t.Group)
	return g.Members
}
