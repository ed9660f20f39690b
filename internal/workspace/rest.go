package workspace

import (
	"math"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Rest is the part of a thread's work that a checkout lacks.
type Rest struct {
	Deltas []patch.Delta
	// HadConflicts is true if a worker was given conflict markers to resolve.
	HadConflicts bool
	pieces       []piece
	// delivered has the changes that were already applied in the checkout. applied has only those that came after
	// the last patch that was sent from the checkout.
	delivered, applied []patch.Delta
}

// NotLanded unpacks the work into c, and returns the work of the tasks that are not in landed.
func (k *Work) NotLanded(c *patch.Checkout, landed map[string]string) (*Rest, error) {
	return k.rest(c, landed, 0)
}

// NotApplied is like [Work.NotLanded], but also leaves out the work that was applied in c. If the user has since
// undone all of the applied work, that work is included again.
func (k *Work) NotApplied(c *patch.Checkout) (*Rest, error) {
	landed, err := k.Landed(c)
	if err != nil {
		return nil, err
	}
	rest, err := k.rest(c, landed, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	if all := sum(rest.applied); !all.Empty() {
		if undone, err := c.Lacks(all); err != nil {
			return nil, err
		} else if len(undone.After) == len(all.After) {
			return k.rest(c, landed, k.lastSentFrom(c.Root))
		}
	}
	return rest, nil
}

// sum combines deltas into one, which has the first and the last version of each file.
func sum(deltas []patch.Delta) (all patch.Delta) {
	for _, d := range deltas {
		all, _ = all.Then(d)
	}
	return all
}

// lastSentFrom returns the Number of the last follow-up task whose patch was made from the checkout at root, or 0.
// Any work that the asker had undone there before that task was undone on purpose.
func (k *Work) lastSentFrom(root string) int64 {
	for _, t := range slices.Backward(k.Tasks) {
		if k.w.wasApplied(t.Key, root, sentMark) {
			return t.Number
		}
	}
	return 0
}

// rest returns the work that is neither in landed nor applied in c. Work counts as applied only if its
// task's Number is below limit.
func (k *Work) rest(c *patch.Checkout, landed map[string]string, limit int64) (*Rest, error) {
	r, steps, lastSent := new(Rest), map[string][]patch.Delta{}, k.lastSentFrom(c.Root)
	for _, p := range k.pieces {
		if landed[p.task.ID] != "" || (p.inherited && c.IsForeign(p.last)) {
			continue
		}
		own, err := unpackDelta(c, p.last)
		if err != nil {
			return nil, err
		}
		var applied *store.Entry
		for _, e := range p.replies {
			if p.task.Number < limit && k.w.wasApplied(p.task.Key, c.Root, e.ID) {
				applied = e
			}
		}
		replaced := func(other piece) bool { return slices.Contains(strings.Fields(p.carried.root), other.id()) }
		var before []patch.Delta
		switch {
		case applied == p.reply():
			if r.delivered = append(r.delivered, own); p.task.Number >= lastSent {
				r.applied = append(r.applied, own)
			}
			continue
		case applied != nil:
			// An older reply was applied. The last patch has the same starting state, so the
			// older one is undone first.
			earlier, _ := applied.Patch()
			d, err := unpackDelta(c, earlier)
			if err != nil {
				return nil, err
			}
			before, r.delivered, r.applied = []patch.Delta{d.Inverse()}, append(r.delivered, d), append(r.applied, d)
		case slices.ContainsFunc(r.pieces, replaced):
			if err := c.Unpack(p.carried.Patch); err != nil {
				return nil, err
			}
			before, r.pieces, r.HadConflicts = []patch.Delta{patch.DeltaOf(p.carried.Patch)}, slices.DeleteFunc(r.pieces, replaced), true
		}
		r.pieces, steps[p.id()] = append(r.pieces, p), append(before, own)
	}
	for _, p := range r.pieces {
		r.Deltas = append(r.Deltas, slices.DeleteFunc(steps[p.id()], func(d patch.Delta) bool { return d.Empty() && d.Settles == nil })...)
	}
	return r, nil
}

func unpackDelta(c *patch.Checkout, p *handoff.Patch) (patch.Delta, error) {
	if p == nil {
		return patch.DeltaOf(nil), nil
	}
	if err := c.Unpack(p); err != nil {
		return patch.Delta{}, err
	}
	return c.Incoming(p)
}

func idsOf(pieces []piece) (ids []string) {
	for _, p := range pieces {
		ids = append(ids, p.id())
	}
	return ids
}

// carry returns the content of carriedFile for a follow-up task. merged is the result of merging r into ours.
func (r *Rest) carry(c *patch.Checkout, ours, merged patch.State) (*savedPatch, error) {
	d, err := c.Compare(ours, merged)
	if err != nil {
		return nil, err
	}
	d.Base = c.Head()
	p, err := c.SealAlone(d)
	return &savedPatch{strings.Join(idsOf(r.pieces), " "), p}, err
}

// FollowUp returns the changes for a follow-up task that starts from merged, which is c's HEAD with r merged in.
// conflicts is true if that merge had conflicts.
func (r *Rest) FollowUp(c *patch.Checkout, merged patch.State, conflicts bool) (changes *Changes, err error) {
	changes = &Changes{root: c.Root, included: idsOf(r.pieces)}
	if conflicts {
		if changes.carried, err = r.carry(c, patch.State{Base: c.Head()}, merged); err != nil {
			return nil, err
		}
	}
	return changes, changes.sealState(c, merged, Purpose{DocumentSize: 64 << 10}.room())
}
