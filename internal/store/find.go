package store

import (
	"bytes"
	"cmp"
	"slices"
)

// At returns the Handoff at pos, or nil if it is gone.
func (in *Inbox) At(pos Pos) (*Entry, error) {
	v, err := in.view()
	if err != nil {
		return nil, err
	}
	defer v.close()
	return v.at(pos)
}

func (v *view) at(pos Pos) (found *Entry, err error) {
	err = v.lines(pos, nil, func(l line) error {
		if e := l.parse(); e.Pos == pos && e.Line != nil {
			found = e
		}
		return errStop
	})
	return found, ignoreStop(err)
}

// Find returns the Handoffs with the given id, taken or not, oldest first. Senders choose their ids, so there can
// be several.
func (in *Inbox) Find(id string) ([]*Entry, error) {
	return in.find(longKey(id), func(other string) bool { return other == id })
}

// FindShort is like [Inbox.Find], for the ids whose last six characters are lastSix.
func (in *Inbox) FindShort(lastSix string) ([]*Entry, error) {
	return in.find(shortKey(lastSix), func(id string) bool { return shortID(id) == lastSix })
}

// BestFirst sorts Handoffs that have the same id. Anyone can reuse an id, so Handoffs from verified senders come
// first. After that, a later copy of a pool's task comes before an earlier one.
func BestFirst(found []*Entry) {
	rank := func(e *Entry) int {
		if _, verified := e.Sender.Proven(); verified {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(found, func(a, b *Entry) int { return cmp.Or(rank(a)-rank(b), b.Turn-a.Turn) })
}

func shortID(id string) string {
	runes := []rune(id)
	return string(runes[max(0, len(runes)-6):])
}

func (in *Inbox) find(key []byte, match func(id string) bool) (found []*Entry, err error) {
	x, err := in.openIndex()
	if err != nil {
		return nil, err
	}
	defer x.close()
	positions, err := x.search(key)
	if err != nil {
		return nil, err
	}
	for _, pos := range positions {
		e, err := x.view.at(pos)
		if err != nil {
			return nil, err
		}
		if e != nil && match(e.ID) {
			found = append(found, e)
		}
	}
	return found, nil
}

// LatestIDs returns the ids of up to limit Handoffs, taken or not, newest first. It is for shell completion, and
// reads only the last few MiB of the log.
func (in *Inbox) LatestIDs(limit int) (ids []string, err error) {
	v, err := in.view()
	if err != nil {
		return nil, err
	}
	defer v.close()
	budget := 8 << 20
	err = v.walkBack(v.end(), func(l line) bool {
		if id, ok := l.id(); ok {
			ids = append(ids, id)
		}
		budget -= len(l.text)
		return len(ids) < limit && budget > 0
	})
	return ids, err
}

// id returns the id of l's record. It parses l only if it must, so it may also
// return an id for a line that is damaged further on.
func (l line) id() (string, bool) {
	if rest, ok := bytes.CutPrefix(l.text, []byte(recordStart)); ok && !bytes.Contains(rest, []byte(recordStart)) {
		if id, _, ok := bytes.Cut(rest, []byte(`"`)); ok && !bytes.Contains(id, []byte(`\`)) {
			return string(id), true
		}
	}
	e := l.parse()
	return e.ID, e.Line != nil
}
