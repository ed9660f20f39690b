package local

import (
	"errors"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const loansLock = "borrow.lock"

// LockLoans takes the lock that a command holds while it borrows name or gives it back. It blocks until the
// lock is free.
func LockLoans(dir registry.Dir, name string) (*durable.Lock, error) {
	if err := durable.MkdirAll(dir.State(name)); err != nil {
		return nil, err
	}
	return durable.LockFile(dir.State(name, loansLock))
}

// Claim is [registry.Dir.Claim] for a daemon. If a command has borrowed the name, Claim asks for it back and
// waits, because a loan should not keep a daemon from starting.
func Claim(dir registry.Dir, m registry.Metadata) (*registry.Claim, error) {
	claim, err := dir.Claim(m)
	if _, never := os.Lstat(dir.State(m.Name, loansLock)); never != nil || !errors.Is(err, registry.ErrInUse) {
		return claim, err
	}
	lock, err := LockLoans(dir, m.Name)
	if err != nil {
		return nil, err
	}
	defer lock.Unlock()
	return claimLocked(dir, m, true)
}

// claimLocked claims a name, and waits up to three seconds for a daemon that is shutting down. If insist is
// true and a command has borrowed the name only to wait for a reply, claimLocked asks that command to release
// it. The caller holds the lock from LockLoans.
func claimLocked(dir registry.Dir, m registry.Metadata, insist bool) (claim *registry.Claim, err error) {
	for range retry.For(3*time.Second, 2*time.Millisecond) {
		claim, err = dir.Claim(m)
		holder := dir.Metadata(m.Name)
		if !errors.Is(err, registry.ErrInUse) || holder.Name != "" && (!insist || !holder.Can(registry.Borrowed)) {
			break
		}
		if conn, err := dir.Dial(m.Name, 0); err == nil {
			if holder.Can(registry.Borrowed) {
				_, _ = control.Exchange(conn, wire.Frame{Type: wire.TypeYield}, time.Second) // the next claim shows the result
			}
			conn.Close()
		}
	}
	return claim, err
}

// LoanOptions say how to hold a borrowed name.
type LoanOptions struct {
	// Insist takes the name from a command that holds it only to wait for a reply.
	Insist bool
	// Accept stores the Handoffs that are sent to the name during the Loan.
	Accept transport.Accept
	// Yield is called, in a new goroutine, when another process asks for the name. It must end the Loan.
	Yield func()
}

// A Loan is a command's temporary claim on a name that has no daemon. It makes the command the name's holder,
// which lets receivers verify the Handoffs that the command sends.
type Loan struct {
	claim  *registry.Claim
	server *Server
}

// Borrow claims name and serves its socket. The caller holds the lock from [LockLoans].
func Borrow(dir registry.Dir, name string, o LoanOptions) (*Loan, error) {
	cwd, _ := os.Getwd() // only xfer list shows it
	claim, err := claimLocked(dir, registry.Metadata{
		Name: name, SessionName: "borrowed by a command", Cwd: cwd, Model: registry.KindAdapterd, Status: "idle",
		PID: os.Getpid(), StartedAt: time.Now().UnixMilli(), Kind: registry.KindAdapterd, Inbox: dir.Inbox(name),
		Capabilities: []string{registry.CanInline, registry.CanDedupe, registry.CanReplyTo, registry.CanTasks, registry.CanLedger, registry.Borrowed},
	}, o.Insist)
	if err != nil {
		return nil, err
	}
	receiver := NewFrameReceiver(dir, name, o.Accept)
	server := NewServer(claim, func(peer *identity.Peer, f *wire.Frame) (wire.Answer, error) {
		switch {
		case f.Type == wire.TypeNotify:
			return receiver.Receive(peer, f)
		case f.Type == wire.TypeYield && !peer.Relays():
			go o.Yield()
			return wire.Answer{Type: wire.TypeOK, ID: f.ID}, nil
		}
		return wire.Answer{}, nil
	}, hclog.NewNullLogger())
	server.Start()
	return &Loan{claim: claim, server: server}, nil
}

// End gives the name back.
func (l *Loan) End() {
	l.server.Close()
	l.claim.Release()
}
