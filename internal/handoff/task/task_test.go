package task

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

var (
	lead, worker = handoff.Address{Name: "lead"}, handoff.Address{Name: "worker"}
	farLead      = handoff.Address{Name: "lead", Route: handoff.Mesh}
	crew         = handoff.Address{Name: "crew", Group: true}
	epoch        = time.Unix(1e9, 0)
)

// event reads one word of a story. The nth word happens at second n, and the
// deadline is at second 100. A pool's lease is 2 seconds. In "b/reply:done#2", b
// speaks, and the event is for turn 2.
func event(word string, n int, from handoff.Address) Event {
	e := Event{Key: Key{ID: "t", From: from}, At: epoch.Add(time.Duration(n) * time.Second)}
	word, late := strings.CutPrefix(word, "late-")
	if late {
		e.At = e.At.Add(100 * time.Second)
	}
	m := &Message{ID: fmt.Sprint(n), From: worker, To: from, At: e.At}
	word, turn, _ := strings.Cut(word, "#")
	e.Turn, _ = strconv.Atoi(turn)
	if speaker, rest, ok := strings.Cut(word, "/"); ok {
		m.From.Name, word = speaker, rest
	}
	switch verb, state, _ := strings.Cut(word, ":"); verb {
	case "ask":
		e.Op, e.Request = OpAsked, &Request{To: worker, Manner: Asked, Deadline: epoch.Add(100 * time.Second)}
	case "reply":
		e.Op, e.Message, m.Status = OpSaid, m, State(state)
	case "remark":
		e.Op, e.Message = OpSaid, m
	case "re", "old-re", "re-other":
		e.Op, e.Message, m.From, m.To = OpSaid, m, from, worker
		switch verb {
		case "old-re":
			m.At = epoch
		case "re-other":
			m.To.Name = "other"
		}
	case "cancel", "force":
		e.Op, e.By, e.Forced = OpCancelled, &handoff.Label{Name: "somebody"}, verb == "force"
	case "pool":
		e.Op, e.Request = OpAsked, &Request{To: crew, Manner: Asked, Group: crew.Name, Lease: 2 * time.Second, Deadline: epoch.Add(100 * time.Second)}
	case "lease":
		e.Op, e.Member = OpLeased, state
	case "absent", "present", "lapsed", "refused":
		e.Op = Op(verb)
	case "recalled":
		e.Op = OpRecalled
		e.Recalled, _ = strconv.Atoi(state)
	case "drop":
		e.Op = OpDropped
	default:
		e.Op, e.State = OpMoved, State(verb)
	}
	return e
}

func TestAfter(t *testing.T) {
	for _, tt := range []struct {
		story     string
		want      State
		withdrawn bool
	}{
		{"delivered reply:done cancel", "", false},
		{"ask", Queued, false},
		{"ask drop", "", false},
		{"ask queued delivered", Delivered, false},
		{"ask delivered queued", Delivered, false},
		{"ask taken delivered ask", Taken, false},
		{"ask delivered reply:working taken", Working, false},
		{"ask reply:done delivered", Done, false},
		{"ask taken reply:failed", Failed, false},
		{"ask taken reply:declined", Declined, false},
		{"ask taken reply:cancelled reply:nonsense remark re", Taken, false},

		{"ask taken reply:needs-input", NeedsInput, false},
		{"ask taken reply:needs-input re", Working, false},
		{"ask taken reply:needs-input old-re re-other remark", NeedsInput, false},
		{"ask taken reply:needs-input re reply:needs-input", NeedsInput, false},
		{"ask taken reply:needs-input reply:done", Done, false},

		{"ask reply:done reply:failed", Done, false},
		{"ask reply:done reply:working re", Done, false},
		{"ask reply:done cancel force expired", Done, false},
		{"ask delivered cancel reply:done", Cancelled, true},
		{"ask taken force", Cancelled, true},

		{"ask taken late-reply:done", Expired, true},
		{"ask taken late-cancel", Expired, true},
		{"ask reply:done late-remark", Done, false},
		{"ask taken expired reply:done", Expired, true},

		{"ask failed delivered", Failed, true},
		{"ask queued failed", Failed, true},
		{"ask delivered failed", Failed, false},
		{"ask taken done", Done, false},

		{"far ask reply:done cancel", Cancelled, true},
		{"far ask reply:done force", Done, false},
		{"ask delivered declined", Declined, false},

		// After an @ is who has the task in the end, if that is not the group.
		{"pool queued", Queued, false},
		{"pool absent lapsed refused reply:done", Queued, false},
		{"pool lease:lead", Queued, false},
		{"pool lease:a queued lease:b @a", Queued, false},
		{"pool lease:a delivered#1 taken#1 a/reply:done @a", Done, false},
		{"pool lease:a taken#1 b/reply:done b/reply:declined @a", Taken, false},
		{"pool lease:a a/reply:failed @a", Failed, false},
		{"pool lease:a a/reply:needs-input @a", NeedsInput, false},
		{"pool cancel lease:a", Cancelled, true},
		{"pool late-lease:a", Expired, true},
		{"pool lease:a absent late-lapsed @a", Expired, true},
		{"pool lease:a a/reply:done absent remark lapsed refused @a", Done, false},

		{"pool lease:a taken a/reply:declined", Queued, false},
		{"pool lease:a a/reply:declined lease:b", Queued, false},
		{"pool lease:a a/reply:declined recalled:1 lease:a a/reply:done", Queued, false},
		{"pool lease:a refused recalled:1 lease:a lease:b a/reply:done taken#1 @b", Queued, false},
		{"pool lease:a refused recalled:1 failed", Failed, false},

		{"pool lease:a taken remark remark lapsed @a", Taken, false},
		{"pool lease:a taken absent lapsed @a", Taken, false},
		{"pool lease:a taken absent absent lapsed", Queued, false},
		{"pool lease:a taken absent present lapsed @a", Taken, false},
		{"pool lease:a taken absent present absent lapsed @a", Taken, false},
		{"pool lease:a absent remark lapsed recalled:1 lease:a taken#2 absent#1 remark lapsed#1 @a", Taken, false},
		{"pool lease:a refused recalled:1 lease:b refused recalled:1 lease:c", Queued, false},
		{"pool lease:a refused recalled:1 lease:b refused recalled:2 lease:c c/reply:done @c", Done, false},
		{"pool lease:a refused recalled:1 lease:b b/reply:declined recalled:2 lease:c absent remark lapsed", Failed, false},
	} {
		from, words := lead, strings.Fields(tt.story)
		if words[0] == "far" {
			from, words = farLead, words[1:]
		}
		holder := crew
		if name, ok := strings.CutPrefix(words[len(words)-1], "@"); ok {
			holder, words = handoff.Address{Name: name}, words[:len(words)-1]
		}
		var got Task
		for n, word := range words {
			e := event(word, n, from)
			if got = got.After(e); !reflect.DeepEqual(got, got.After(e)) {
				t.Errorf("%s: repeating %s changes the task", tt.story, word)
			}
		}
		if got.Group != "" && got.To != holder {
			t.Errorf("%s: it is with %s", tt.story, got.To)
		}
		if got.State != tt.want || got.Withdrawn() != tt.withdrawn {
			t.Errorf("%s: got %q, withdrawn %v; want %q, %v", tt.story, got.State, got.Withdrawn(), tt.want, tt.withdrawn)
		}
	}
}

func TestACopyIsCancelledOnceItsLeaseIsLost(t *testing.T) {
	var pooled Task
	for n, word := range strings.Fields("pool lease:a taken absent remark lapsed recalled:1 lease:a delivered") {
		pooled = pooled.After(event(word, n, lead))
	}
	if old := pooled.For("a", 1); !old.Withdrawn() || !old.Begun {
		t.Errorf("the first copy is %+v", old)
	}
	if present := pooled.For("a", 2); present.State != Delivered || present.Begun {
		t.Errorf("the second copy is %+v", present)
	}
	if other := pooled.For("b", 2); !other.Withdrawn() {
		t.Errorf("another member's copy is %+v", other)
	}
}
