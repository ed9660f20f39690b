package mailbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// proves reports whether this process can prove m's name.
func (m *Mailbox) proves() bool {
	return m.queue != nil || slices.ContainsFunc(m.proofs(), func(p identity.Proof) bool { return p.Name == m.name })
}

// borrows reports whether this process has to borrow m's name to speak as it.
func (m *Mailbox) borrows() bool {
	return m.queue == nil && (!m.proves() || !m.Running(m.address()) || m.dir.Metadata(m.name).Can(registry.Borrowed))
}

// speak sees to it that what m sends is verified, until done is called.
func (m *Mailbox) speak() (done func(), err error) {
	if !m.borrows() {
		return func() {}, nil
	}
	return m.borrow(true)
}

// prove returns the label that a receiver here would give h, which must be a
// verified one. It is for what goes into the ledger, and into no Inbox.
func (m *Mailbox) prove(h *handoff.Handoff) (handoff.Label, error) {
	done, err := m.speak()
	if err != nil {
		return handoff.Label{}, err
	}
	defer done()
	label, err := local.LabelOf(m.dir, h)
	if _, ok := label.Proven(); err == nil && !ok {
		err = fmt.Errorf("this process cannot prove %q: %s; see %s", m.name, label.Explain(), m.dir.Command("whoami"))
	}
	return label, err
}

// loans is a Mailbox's hold on a name that has no daemon.
type loans struct {
	mu        sync.Mutex
	current   *local.Loan
	listeners int
}

// mayBorrow returns why this process cannot borrow m's name, if it cannot.
func (m *Mailbox) mayBorrow() error {
	if m.proves() { // it is attached, and the daemon is down
		return nil
	}
	if proofs := m.proofs(); len(proofs) > 0 {
		return fmt.Errorf("this process speaks as %q, and cannot borrow %q; leave out --name", proofs[0].Name, m.name)
	}
	if a, ok := identity.Attached(m.dir, m.name); ok {
		return fmt.Errorf("pid %d (%s) is attached to %q, so it cannot be borrowed; run this from there, or choose another --name", a.PID, a.Command, m.name)
	}
	return registry.CheckName(m.name)
}

// borrow holds m's name until done is called, and after that while anybody listens.
// insist makes a command that is only waiting give way.
func (m *Mailbox) borrow(insist bool) (done func(), err error) {
	if err := m.mayBorrow(); err != nil {
		return nil, err
	}
	turn, err := local.TakeTurn(m.dir, m.name)
	if err != nil {
		return nil, err
	}
	if err := m.lend(insist); err != nil {
		turn.Unlock()
		return nil, err
	}
	m.dir.NoteUse(m.name)
	return func() {
		m.endLoan(false)
		turn.Unlock()
		m.sweep()
	}, nil
}

func (m *Mailbox) lend(insist bool) (err error) {
	m.loans.mu.Lock()
	defer m.loans.mu.Unlock()
	if m.loans.current != nil {
		return nil
	}
	receiver := &Receiver{Append: m.deposit, ledger: m.ledger}
	m.loans.current, err = local.Borrow(m.dir, m.name, local.LoanOptions{Insist: insist, Accept: receiver.Accept, Yield: func() { m.endLoan(true) }})
	if errors.Is(err, registry.ErrInUse) {
		return fmt.Errorf("%w, so it cannot be borrowed; if that daemon is yours, first run: %s", err, m.dir.Command("attach", "--name", m.name))
	}
	if err == nil && !m.dir.Known(m.name) {
		if err = m.dir.SaveSettings(registry.Settings{Name: m.name, Borrowed: true}); err != nil {
			m.loans.current.End()
			m.loans.current = nil
		}
	}
	return err
}

func (m *Mailbox) endLoan(evenIfListening bool) {
	m.loans.mu.Lock()
	defer m.loans.mu.Unlock()
	if m.loans.current != nil && (evenIfListening || m.loans.listeners == 0) {
		m.loans.current.End()
		m.loans.current = nil
	}
}

// Listen lets replies from peers reach m until stop is called. Ours store them
// whether or not m runs, so it does something only if a peer can answer nothing
// but a socket, and m has no daemon. Then it holds the name whenever that is free.
func (m *Mailbox) Listen(peers ...handoff.Address) (stop func()) {
	needsSocket := func(a handoff.Address) bool {
		if holder := m.dir.Metadata(a.Name); holder.Name != "" || !m.dir.Known(a.Name) {
			return a.Here() && !holder.Can(registry.CanTasks)
		}
		return a.Here() && m.dir.Settings(a.Name).Name == "" // a released daemon leaves none
	}
	if !slices.ContainsFunc(peers, needsSocket) || !m.borrows() || m.mayBorrow() != nil {
		return func() {}
	}
	m.loans.mu.Lock()
	m.loans.listeners++
	m.loans.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	var listening sync.WaitGroup
	listening.Go(func() { m.holdWhenFree(ctx) })
	return func() {
		cancel()
		listening.Wait()
		m.loans.mu.Lock()
		m.loans.listeners--
		m.loans.mu.Unlock()
		if turn, err := local.TakeTurn(m.dir, m.name); err == nil {
			defer turn.Unlock()
		}
		m.endLoan(false)
	}
}

func (m *Mailbox) holdWhenFree(ctx context.Context) {
	holder := local.WatchHolders(m.dir, m.name)
	defer holder.Close()
	_ = watch.Until(ctx, holder.Spec(), func() (bool, time.Time, error) {
		if holder.Running(m.name) {
			return false, time.Time{}, nil
		}
		done, err := m.borrow(false)
		if err != nil { // somebody was quicker
			return false, time.Now().Add(time.Second), nil //nolint:nilerr // we try again
		}
		done()
		return false, time.Time{}, nil
	})
}

// sweep applies retention to a name that never has a daemon to do so, once a day.
func (m *Mailbox) sweep() {
	const sweptFile = "swept"
	info, err := os.Stat(m.dir.State(m.name, sweptFile))
	if err == nil && time.Since(info.ModTime()) < 24*time.Hour || !m.dir.Settings(m.name).Borrowed {
		return
	}
	if durable.Replace(m.dir.State(m.name, sweptFile), nil, 0o600) == nil && err == nil {
		_ = m.inbox.Sweep(store.WriterOptions{Retention: store.DefaultRetention, Spare: m.Tidy}) // tomorrow will do
	}
}
