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

// LockLoans waits until no other command is borrowing name or giving it back. Those
// commands then wait until the lock is released.
func LockLoans(dir registry.Dir, name string) (*durable.Lock, error) {
	if err := durable.MkdirAll(dir.State(name)); err != nil {
		return nil, err
	}
	return durable.LockFile(dir.State(name, loansLock))
}

// Claim is [registry.Dir.Claim] for a daemon. It waits for a command that has
// borrowed the name, which is no reason not to start.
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

// claimLocked claims a name, waiting for a daemon that is on its way out. With
// insist, it asks a command that holds the name only to wait for a reply to give way.
func claimLocked(dir registry.Dir, m registry.Metadata, insist bool) (claim *registry.Claim, err error) {
	for range retry.For(3*time.Second, 2*time.Millisecond) {
		claim, err = dir.Claim(m)
		holder := dir.Metadata(m.Name)
		if !errors.Is(err, registry.ErrInUse) || holder.Name != "" && (!insist || !holder.Can(registry.Borrowed)) {
			break
		}
		if conn, err := dir.Dial(m.Name, 0); err == nil {
			if holder.Can(registry.Borrowed) {
				_, _ = control.Exchange(conn, wire.Frame{Type: wire.TypeYield}, time.Second) // the next claim shows whether it did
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
	// Accept stores what is sent to the name meanwhile.
	Accept transport.Accept
	// Yield must end the Loan. It is called when another process insists.
	Yield func()
}

// A Loan is a command's hold on a name that has no daemon. It makes the command
// the name's holder, which is how its Handoffs are verified.
type Loan struct {
	claim  *registry.Claim
	server *Server
}

// Borrow claims name and serves its socket. The caller holds the lock from [LockLoans].
func Borrow(dir registry.Dir, name string, o LoanOptions) (*Loan, error) {
	cwd, _ := os.Getwd() // only list would miss it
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
