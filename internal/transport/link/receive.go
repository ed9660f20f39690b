package link

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	// maxBusy is the most requests from the far end that may be in progress at once, and maxHeld is the most
	// bytes that their large documents may total. Requests beyond these limits get a temporary refusal.
	maxBusy = 256
	maxHeld = 4 * handoff.MaxDocument
	// maxID limits the length of a Handoff's id, so that the id fits in a file name.
	maxID = 128
)

// An End gives a [Session] access to this machine: it says what the far end may reach, and delivers what
// arrives.
type End struct {
	// Link is this machine's name for the link. The claimed sender of each incoming Handoff gets "@" and this
	// name as a suffix.
	Link string
	// Allows reports whether the far end may see the given local name and send to it.
	Allows func(name string) bool
	// ID identifies the machine at the other end.
	ID string
	// Asked returns the task that h is about, if h's recipient asked that task. Otherwise it returns the zero
	// Task.
	Asked func(h *handoff.Handoff) (task.Task, error)
	// TakesAnswers is true if a name that Allows rejects can still receive answers to the tasks that it
	// asked.
	TakesAnswers bool
	// Deliver stores h, or returns a [*transport.Error].
	Deliver func(h *handoff.Handoff, word wire.LinkWord, ifRunning bool) (transport.Receipt, error)
	// Names lists the names on this machine. The Session filters them with Allows.
	Names func() []Name
}

// A Name describes a name that can be reached at one end of a link.
type Name struct {
	Name        string `json:"name"`
	Running     bool   `json:"running"`
	Kind        string `json:"kind"`
	Description string `json:"description,omitempty"`
}

// EndIn returns the End for the link s in dir. down stores mail for a name that is not running, and asked
// becomes [End].Asked. Daemons accept deliveries from the End only while this process listens on the link's
// socket.
func EndIn(dir registry.Dir, s Settings, down transport.Accept, asked func(*handoff.Handoff) (task.Task, error)) End {
	return End{
		Link: s.Name, ID: s.ID, Asked: asked, Allows: s.Allows, TakesAnswers: s.Connects(), Names: func() []Name { return namesIn(dir) },
		Deliver: func(h *handoff.Handoff, word wire.LinkWord, ifRunning bool) (transport.Receipt, error) {
			t := &local.Transport{Dir: dir}
			if !ifRunning {
				t.AcceptForDown = down
			}
			return t.SendFromLink(h, word)
		},
	}
}

func namesIn(dir registry.Dir) (names []Name) {
	running := map[string]bool{}
	peers, _ := dir.Peers() // An unreadable directory has nobody to reach.
	for _, peer := range peers {
		m := peer.Metadata
		if m.PeerKind() != registry.KindLink && !m.Can(registry.Borrowed) && registry.CheckName(peer.Name) == nil && peer.Probe() == nil {
			running[peer.Name] = true
			names = append(names, Name{Name: peer.Name, Running: true, Kind: m.PeerKind(), Description: strings.TrimSpace(m.Description)})
		}
	}
	for _, name := range dir.KnownNames() {
		if !running[name] {
			names = append(names, Name{Name: name, Kind: registry.KindAdapterd, Description: dir.Description(name)})
		}
	}
	return names
}

func errNotAllowed(name string) error {
	return fmt.Errorf("this link may not reach %q, which is not among its --allow names; its owner can allow it, on that machine", name)
}

type arrival struct {
	head
	text strings.Builder
	// clockAhead is how many milliseconds our clock is ahead of the far end's.
	clockAhead int64
}

// weight returns how many bytes a document counts toward maxHeld. A small document counts as none.
func weight(size int) int {
	if size <= chunkSize {
		return 0
	}
	return size
}

var errBusy = &transport.Error{Err: errors.New("the link is overloaded")}

func (s *Session) reserve(size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy == maxBusy || s.held+weight(size) > maxHeld {
		return false
	}
	s.busy, s.held = s.busy+1, s.held+weight(size)
	return true
}

func (s *Session) release(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy, s.held = s.busy-1, s.held-weight(size)
}

// work runs do in a new goroutine, so that the stream is not blocked, and sends the result as the answer. The
// caller must have called reserve for the request.
func (s *Session) work(number uint32, size int, do func() answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.drained {
		s.workers.Go(func() {
			a := do()
			s.release(size)
			s.answer(number, a)
		})
	}
}

func (s *Session) answer(number uint32, a answer) {
	payload := encode(a)
	for len(payload) > maxPayload && len(a.Names) > 0 {
		a.Names = a.Names[:len(a.Names)*3/4]
		payload = encode(a)
	}
	s.put(frame{kind: typeAnswer, number: number, payload: payload})
}

func failure(err error) answer {
	failed, _ := errors.AsType[*transport.Error](err)
	failed = cmp.Or(failed, &transport.Error{Sent: true})
	return answer{Error: err.Error(), Sent: failed.Sent, Permanent: failed.Permanent, Absent: failed.Absent, Elsewhere: failed.Elsewhere}
}

func (s *Session) opened(f frame) error {
	line, first, _ := bytes.Cut(f.payload, []byte("\n"))
	a := new(arrival)
	if err := decode(line, &a.head); err != nil {
		return err
	}
	// A small difference is only the time that the frame took to get here.
	if ahead := time.Since(time.UnixMilli(a.Clock)); a.Clock != 0 && ahead.Abs() > 2*time.Second {
		a.clockAhead = ahead.Milliseconds()
	}
	if s.partial[f.number] != nil {
		return errors.New("the far end used one number for two messages")
	}
	switch err := s.end.check(&a.head); {
	case err != nil:
		s.answer(f.number, failure(transport.Permanent(err)))
	case !s.reserve(a.Size):
		s.answer(f.number, failure(errBusy))
	default:
		s.partial[f.number] = a
		return s.extend(f.number, first)
	}
	return nil
}

// check appends the link's name to h's claimed sender, and returns an error if h must be refused.
func (e End) check(h *head) error {
	h.From, h.Document = cmp.Or(h.From, handoff.Anonymous)+"@"+e.Link, ""
	switch {
	case checkTarget(h.To) != nil:
		return checkTarget(h.To)
	case !e.Allows(h.To) && (!e.TakesAnswers || h.Kind != handoff.Notification):
		return errNotAllowed(h.To)
	case !handoff.IsOurID(h.ID) || len(h.ID) > maxID || !h.Kind.Valid() || h.Size < 0:
		return errors.New("a message needs an id like mjuohs00-k3x9q1, a kind and a size")
	case h.Size > handoff.MaxDocument:
		return handoff.TooLarge("document", int64(h.Size), handoff.MaxDocument)
	}
	return h.Check()
}

func (s *Session) continued(f frame) error {
	s.put(frame{kind: typeCredit})
	if s.partial[f.number] == nil { // The Handoff was refused.
		return nil
	}
	return s.extend(f.number, f.payload)
}

func (s *Session) abandoned(number uint32) {
	if a := s.partial[number]; a != nil {
		delete(s.partial, number)
		s.release(a.Size)
	}
}

func (s *Session) extend(number uint32, chunk []byte) error {
	a := s.partial[number]
	if a.text.Len()+len(chunk) > a.Size {
		return errors.New("the far end sent more of a document than it announced")
	}
	if a.text.Write(chunk); a.text.Len() == a.Size {
		delete(s.partial, number)
		earlier, stored := s.follow(&a.Handoff)
		s.work(number, a.Size, func() answer {
			defer stored()
			if earlier != nil {
				<-earlier
			}
			return s.deliver(a)
		})
	}
	return nil
}

// follow records that h is being stored, until the caller calls stored. If the Handoff that h replies to is
// also being stored, earlier is a channel that is closed when that has finished. Otherwise earlier is nil.
// The caller waits for it, so that a cancel cannot overtake its task.
func (s *Session) follow(h *handoff.Handoff) (earlier <-chan struct{}, stored func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier, done := s.storing[h.ReplyTo], make(chan struct{})
	s.storing[h.ID] = done
	return earlier, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		close(done)
		if s.storing[h.ID] == done {
			delete(s.storing, h.ID)
		}
	}
}

func (s *Session) deliver(a *arrival) answer {
	h := a.Handoff
	if h.Document = a.text.String(); !utf8.ValidString(h.Document) {
		return failure(transport.Permanent(errors.New("the document is not UTF-8")))
	}
	if err := s.end.checkTask(&h, &a.head); err != nil {
		return failure(err)
	}
	word := wire.LinkWord{Name: s.end.Link, ID: s.end.ID, ClockAhead: a.clockAhead, Vouched: a.Vouched, Kind: a.SenderKind}
	receipt, err := s.end.Deliver(&h, word, a.IfRunning)
	if err != nil {
		return failure(err)
	}
	result := answer{Notes: receipt.Notes}
	if receipt.Label != nil {
		result.Sender = new(*receipt.Label)
		result.Sender.Process = nil // Do not reveal our pids and paths to the far end.
	}
	return result
}

// checkTask refuses a Handoff that claims to be about a task from this machine, if this machine never asked
// that task. If the far end may not reach the recipient, checkTask refuses everything except an answer to a
// task that the recipient asked.
func (e End) checkTask(h *handoff.Handoff, first *head) error {
	allowed := e.Allows(h.To)
	if allowed && !first.YourTask {
		return nil
	}
	t, err := e.Asked(h)
	terms, _ := handoff.TermsOf(h.ID, h.Document)
	ownerCancels := first.Vouched && terms.Status == string(task.Cancelled) && t.To.Route == handoff.Route(e.Link)
	switch {
	case err == nil && !t.Exists() && first.YourTask: // This machine may be a clone of the one that asked.
		return &transport.Error{Elsewhere: true, Err: fmt.Errorf("%q has not asked %s here", h.To, h.ReplyTo)}
	case allowed:
		return nil
	case err != nil:
		return &transport.Error{Err: errors.New("its ledger cannot be read just now")}
	case t.To != handoff.ParseAddress(h.From, func(link string) bool { return link == e.Link }) && !ownerCancels:
		return transport.Permanent(errNotAllowed(h.To))
	}
	return nil
}

func (s *Session) askedForNames(number uint32) {
	if !s.reserve(0) {
		s.answer(number, failure(errBusy))
		return
	}
	s.work(number, 0, func() answer {
		return answer{Names: slices.DeleteFunc(s.end.Names(), func(n Name) bool { return !s.end.Allows(n.Name) })}
	})
}
