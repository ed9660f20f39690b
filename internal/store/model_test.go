package store

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// A model is what an Inbox must hold. Its exported methods are rapid's actions.
type model struct {
	in      *Inbox
	writers [2]*Writer
	all     []string // every id that is still stored, oldest first
	taken   map[string]bool
	ours    []string // the ids that must be recognised as duplicates
	count   int
}

func TestInboxAsAStateMachine(t *testing.T) {
	tempDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		var err error
		m := &model{in: inboxIn(tempDir()), taken: map[string]bool{}}
		for i := range m.writers {
			m.writers[i], err = m.in.NewWriter(WriterOptions{})
			expect.OK(t, err)
			defer func() { m.writers[i].Close() }()
		}
		t.Repeat(rapid.StateMachineActions(m))
	})
}

func (m *model) Check(t *rapid.T) {
	want(t, "pending", pending(t, m.in), strings.Join(m.pending(), " "))
}

func (m *model) pending() []string {
	return slices.DeleteFunc(slices.Clone(m.all), func(id string) bool { return m.taken[id] })
}

func (m *model) writer(t *rapid.T) **Writer {
	return &m.writers[rapid.IntRange(0, 1).Draw(t, "writer")]
}

func (m *model) newID() string {
	m.count++
	m.all = append(m.all, fmt.Sprintf("id%03d", m.count))
	return m.all[len(m.all)-1]
}

func (m *model) Append(t *rapid.T) {
	w := *m.writer(t)
	for range rapid.IntRange(1, 3).Draw(t, "count") {
		id := m.newID()
		add(t, w, id)
		m.ours = append(m.ours, id)
	}
	got, expected := readFrom(t, w, Pos{}), m.all
	if packs, _ := os.ReadDir(m.in.file(packFolder)); len(packs) > 0 { // A new handler does not see what was taken and packed.
		expected = slices.DeleteFunc(slices.Clone(m.all), func(id string) bool { return m.taken[id] && !slices.Contains(got, id) })
	}
	want(t, "handlers", got, strings.Join(expected, " "))
}

func (m *model) Resend(t *rapid.T) {
	if len(m.ours) == 0 {
		t.Skip()
	}
	if duplicate, err := (*m.writer(t)).Append(record(rapid.SampledFrom(m.ours).Draw(t, "id"))); !duplicate || err != nil {
		t.Fatalf("duplicate %v, error %v", duplicate, err)
	}
}

func (m *model) PiXferAppends(t *rapid.T) { appendText(t, m.in.Path(), legacy(m.newID())) }

func (m *model) Tear(t *rapid.T) { appendText(t, m.in.Path(), `{"id":"torn","summ`) }

// PiXferTakes removes the file under a writer that has caught up with it.
func (m *model) PiXferTakes(t *rapid.T) {
	for _, w := range m.writers {
		expect.OK(t, w.withTurn(w.checkpoint))
	}
	data, _ := os.ReadFile(m.in.Path())
	for _, id := range m.all {
		m.taken[id] = m.taken[id] || strings.Contains(string(data), id)
	}
	expect.OK(t, durable.IgnoreMissing(os.Remove(m.in.Path())))
	expect.OK(t, m.writers[0].withTurn(m.writers[0].checkpoint))
}

func (m *model) Take(t *rapid.T) {
	limit, digits := rapid.IntRange(0, 2).Draw(t, "max"), rapid.SampledFrom([]string{"0123456789", "02468", "1"}).Draw(t, "digits")
	match := func(id string) bool { return strings.Contains(digits, id[len(id)-1:]) }
	var expected []string
	for _, id := range m.pending() {
		if match(id) && (limit == 0 || len(expected) < limit) {
			expected, m.taken[id] = append(expected, id), true
		}
	}
	want(t, "taken", take(t, m.in, Query{Max: limit, Match: func(r *Record) bool { return match(r.ID) }}), strings.Join(expected, " "))
}

func (m *model) Restore(t *rapid.T) {
	if len(m.all) == 0 {
		t.Skip()
	}
	id := rapid.SampledFrom(m.all).Draw(t, "id")
	if restored, err := m.in.Restore(find(t, m.in, id)); err != nil || restored != m.taken[id] {
		t.Fatalf("restored %v, error %v", restored, err)
	}
	m.taken[id] = false
}

func (m *model) Restart(t *rapid.T) {
	w := m.writer(t)
	if rapid.Bool().Draw(t, "killed") {
		crash(*w)
	}
	expect.OK(t, (*w).Close())
	var err error
	*w, err = m.in.NewWriter(WriterOptions{})
	expect.OK(t, err)
}

func (m *model) Sweep(t *rapid.T) {
	expect.OK(t, (*m.writer(t)).sweep(context.Background(), time.Now().Add(time.Hour)))
	m.all = slices.DeleteFunc(m.all, func(id string) bool { return m.taken[id] && find(t, m.in, id) == nil })
}
