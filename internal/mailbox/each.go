package mailbox

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/pool"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// A Share is the result for one member, when a Handoff is sent to every member of a group.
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

// Audience returns the addresses that a Handoff from m to the address to can reach. For a group, these are its
// members other than m, and it is an error if there are none. Any other address is returned as it is.
func (m *Mailbox) Audience(to handoff.Address) ([]handoff.Address, error) {
	if !to.Group {
		return []handoff.Address{to}, nil
	}
	g, err := pool.Group(m.dir, to.Name)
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

// toEach sends d to every member of its group. If it cannot reach a member, it goes on to
// the others, and then returns an error along with every Share.
func (m *Mailbox) toEach(d Draft, send func(Draft) (Sent, error)) (Sent, error) {
	all := Sent{To: d.To}
	members, err := m.Audience(d.To)
	if err != nil {
		return all, err
	}
	var failures []string
	for _, member := range members {
		own := d
		own.To, own.ID = member, shareID(d.ID, member.Name)
		sent, err := send(own)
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
		return Sent{To: d.To}, first // The fault is in the Handoff or its sender, and not in any member.
	}
	return all, fmt.Errorf("it reached %d of the %d members of %q; send it by name to %s",
		len(members)-len(failures), len(members), d.To, strings.Join(failures, "; and to "))
}

// shareID derives the id of a member's Handoff from id. The result is always the same for the same id and member,
// so that a repeated send reaches each member only once.
func shareID(id, member string) string {
	if id == "" {
		return ""
	}
	sum := sha256.Sum256(handoff.Netstrings(id, member))
	millis, _, _ := strings.Cut(id, "-")
	_, random, _ := strings.Cut(handoff.DeriveID(store.Now().Time, binary.BigEndian.Uint64(sum[:])), "-")
	return millis + "-" + random
}
