package mailbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A voice lets this process send under one name as a verified sender. The process can prove the name if it holds
// the name, or runs under the name's holder. Otherwise it borrows the name: it holds the name for a short time,
// which is possible only while the name is free.
type voice struct {
	dir  registry.Dir
	name string
	// holds is true in the name's own daemon.
	holds bool
	// proofs returns the names that this process can prove.
	proofs func() []identity.Proof
	// accept stores what is sent to the name while we have borrowed it.
	accept transport.Accept

	mu        sync.Mutex
	loan      *local.Loan
	listeners int
}

// proves reports whether this process can prove the name without borrowing it.
func (v *voice) proves() bool {
	return v.holds || slices.ContainsFunc(v.proofs(), func(p identity.Proof) bool { return p.Name == v.name })
}

// mustBorrow reports whether this process has to borrow the name to send as it.
func (v *voice) mustBorrow() bool {
	return !v.holds && (!v.proves() || registry.IsDead(v.dir.Probe(v.name)) || v.dir.Metadata(v.name).Can(registry.Borrowed))
}

// speak borrows the name if necessary, so that what this process sends is verified until release is called.
// release is never nil, and may be called more than once.
func (v *voice) speak() (release func(), err error) {
	if v.mustBorrow() {
		if release, err = v.borrow(true); err == nil {
			return sync.OnceFunc(release), nil
		}
	}
	return func() {}, err
}

// label returns the label that a receiver in this directory would give h. It is for a Handoff that may be
// delivered after this process has ended, when the receiver cannot verify the sender itself.
func (v *voice) label(h *handoff.Handoff, mustVerify bool) (label handoff.Label, err error) {
	for range 3 { // Our daemon may be too busy to answer the first callback in time.
		if label, err = local.LabelOf(v.dir, h); err != nil || label.Reason != handoff.NoAnswer {
			break
		}
	}
	if _, proven := label.Proven(); err == nil && mustVerify && !proven {
		err = fmt.Errorf("this process cannot prove %q: %s; see %s", v.name, label.Explain(), v.dir.Command("whoami"))
	}
	return label, err
}

// prove returns a verified label for h, and borrows the name for that if need be.
func (v *voice) prove(h *handoff.Handoff) (handoff.Label, error) {
	release, err := v.speak()
	if err != nil {
		return handoff.Label{}, err
	}
	defer release()
	return v.label(h, true)
}

// checkBorrow returns an error if this process may not borrow the name.
func (v *voice) checkBorrow() error {
	if v.proves() { // This process is attached to the name, and the daemon is down.
		return nil
	}
	if proofs := v.proofs(); len(proofs) > 0 {
		return fmt.Errorf("this process sends as %q, and cannot borrow %q; leave out --name", proofs[0].Name, v.name)
	}
	if a, ok := identity.Attached(v.dir, v.name); ok {
		return fmt.Errorf("pid %d (%s) is attached to %q, so it cannot be borrowed; run this from there, or choose another --name", a.PID, a.Command, v.name)
	}
	return registry.CheckName(v.name)
}

// borrow holds the name until release is called, and after that for as long as a call of listen is active. If
// insist is true, borrow takes the name from another command that is only listening.
func (v *voice) borrow(insist bool) (release func(), err error) {
	if err := v.checkBorrow(); err != nil {
		return nil, err
	}
	lock, err := local.LockLoans(v.dir, v.name)
	if err != nil {
		return nil, err
	}
	if err := v.startLoan(insist); err != nil {
		lock.Unlock()
		return nil, err
	}
	v.dir.NoteUse(v.name)
	return func() {
		v.endLoan(false)
		lock.Unlock()
	}, nil
}

func (v *voice) startLoan(insist bool) (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.loan != nil {
		return nil
	}
	v.loan, err = local.Borrow(v.dir, v.name, local.LoanOptions{Insist: insist, Accept: v.accept, Yield: func() { v.endLoan(true) }})
	if errors.Is(err, registry.ErrInUse) {
		return fmt.Errorf("%w, so it cannot be borrowed; to have a script answer its tasks, make that its worker with: %s; or, if that daemon is yours, first run: %s",
			err, v.dir.Command("up", v.name, "--run", "SCRIPT"), v.dir.Command("attach", "--name", v.name))
	}
	if err == nil && !v.dir.Known(v.name) {
		if err = v.dir.SaveSettings(registry.Settings{Name: v.name, Borrowed: true}); err != nil {
			v.loan.End()
			v.loan = nil
		}
	}
	return err
}

func (v *voice) endLoan(evenIfListening bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.loan != nil && (evenIfListening || v.listeners == 0) {
		v.loan.End()
		v.loan = nil
	}
}

// listen borrows the name whenever it is free, until stop is called. It does nothing if
// the name has a daemon, or may not be borrowed.
func (v *voice) listen() (stop func()) {
	if !v.mustBorrow() || v.checkBorrow() != nil {
		return func() {}
	}
	v.addListeners(1)
	ctx, cancel := context.WithCancel(context.Background())
	var listening sync.WaitGroup
	listening.Go(func() { v.borrowWhenFree(ctx) })
	return func() {
		cancel()
		listening.Wait()
		v.addListeners(-1)
		if lock, err := local.LockLoans(v.dir, v.name); err == nil {
			defer lock.Unlock()
		}
		v.endLoan(false)
	}
}

func (v *voice) addListeners(n int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.listeners += n
}

func (v *voice) borrowWhenFree(ctx context.Context) {
	holder := local.WatchHolders(v.dir, v.name)
	defer holder.Close()
	_ = watch.Until(ctx, holder.Spec(), func() (done bool, again time.Time, _ error) {
		if holder.Running(v.name) {
			return false, again, nil
		}
		if release, err := v.borrow(false); err == nil {
			release()
		} else { // Somebody else was quicker.
			again = time.Now().Add(time.Second)
		}
		return false, again, nil
	})
}
