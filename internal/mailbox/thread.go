package mailbox

import (
	"cmp"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

// A Turn is one Handoff of a conversation, or a task's end.
type Turn struct {
	task.Message
	// Task is the id of the task that it opens or is about.
	Task string
	// Body is the document as it is shown, without its stamps, if that is still to be had.
	Body string
	// Sender is its label, if it is in an Inbox here.
	Sender *handoff.Label
}

// Thread returns both sides of the conversation that the Handoff id is part of,
// in order.
func (m *Mailbox) Thread(id string) ([]Turn, error) {
	t, e, err := m.lookUp(id)
	if err != nil {
		return nil, err
	}
	if !t.Exists() {
		return []Turn{m.turn(task.Message{ID: e.ID, From: e.Origin(), To: m.address(), Kind: e.Kind, Summary: e.Summary, At: e.ReceivedAt.Time}, "")}, nil
	}
	seen := map[task.Key]bool{}
	for !seen[t.Key] {
		seen[t.Key] = true
		parents, _ := m.ledger.Find(t.Parent)
		if i := slices.IndexFunc(parents, func(p task.Task) bool { return p.ID == t.Parent && (p.From == t.From || p.To == t.From) }); i >= 0 {
			t = parents[i]
		}
	}
	turns := m.turnsOf(t.Key, map[task.Key]bool{})
	slices.SortStableFunc(turns, func(a, b Turn) int { return cmp.Compare(a.At.UnixMilli(), b.At.UnixMilli()) })
	return turns, nil
}

// turnsOf returns the turns of a task, and of those that followed it up.
func (m *Mailbox) turnsOf(key task.Key, seen map[task.Key]bool) []Turn {
	t, _ := m.ledger.Get(key) // as it last stood will do
	if !t.Exists() || seen[key] {
		return nil
	}
	seen[key] = true
	turns := []Turn{m.turn(task.Message{ID: t.ID, From: t.From, To: t.To, Kind: handoff.Task, Summary: t.Summary, At: t.CreatedAt}, t.ID)}
	for _, said := range t.Said {
		if followUp := m.turnsOf(task.Key{ID: said.ID, From: said.From}, seen); followUp != nil {
			turns = append(turns, followUp...)
		} else {
			turns = append(turns, m.turn(said, t.ID))
		}
	}
	if !t.State.Open() && t.Answer == nil {
		end := task.Message{From: handoff.Address{Name: handoff.NoticeSender}, To: t.From, Kind: handoff.Notification, Summary: t.Note, At: t.UpdatedAt, Status: t.State}
		turns = append(turns, Turn{Message: end, Task: t.ID})
	}
	return turns
}

func (m *Mailbox) turn(said task.Message, taskID string) Turn {
	turn := Turn{Message: said, Task: taskID}
	if document, ok := m.ledger.Copy(said.ID, said.From); ok {
		turn.Body = handoff.Body(said.ID, handoff.Shown(said.ID, document))
	} else if e, _ := m.ledger.Record(said.ID, said.From, said.To.Name); e != nil && said.To.Here() {
		turn.Body, turn.Sender = e.ShownBody(), &e.Sender
	}
	return turn
}
