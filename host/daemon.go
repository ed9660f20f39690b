// Package host is the xfer-adapterd daemon, for programs that want to run one in their own process. Start reading at
// [Open] and [Daemon.Run], in daemon.go.
//
// Every incoming Handoff takes the same path: a transport reads it, and the daemon labels it, appends it to the
// Inbox and acks it. Handlers are not on that path. They read the Inbox afterwards, each at its own pace.
package host

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xferadapterd/xfer-adapterd/host/internal/dispatch"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/pool"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// drainTime is how long attempts in flight may go on once the daemon stops.
const drainTime = 10 * time.Second

// A Daemon holds one name. It receives that name's mail and runs its handlers.
type Daemon struct {
	setup
	startedAt time.Time

	claim    *registry.Claim
	inbox    *store.Inbox
	writer   *store.Writer
	gate     identity.Gate
	sent     identity.SentLog
	verifier identity.Verifier
	mailbox  *mailbox.Mailbox
	receiver *mailbox.Receiver
	frames   *local.FrameReceiver

	ledger     *ledger.Ledger
	outbox     *outbox.Outbox
	dispatcher *dispatch.Dispatcher
	hook       *dispatch.Hook
	mesh       *mesh.Client
	node       atomic.Pointer[mesh.Node] // nil until the daemon joins the Mesh

	syncNow   chan struct{} // has a value when the ledger may be behind the Inbox
	regrouped chan struct{} // has a value when the daemon's groups or rules may have changed

	// once is held while a daemon with Options.Once stores its only Handoff.
	once   sync.Mutex
	stored chan struct{} // closed when that Handoff is stored

	drain chan struct{} // has a value when the daemon must stop after its attempts have ended

	reloading sync.Mutex // guards running, for the whole of a reload
	running   bool

	recording sync.Mutex // guards settings
	settings  registry.Settings

	mu        sync.Mutex // guards reloadErr and setup.config
	reloadErr error
}

// Open reads the config, claims the name and opens the Inbox. Senders can connect as soon as Open returns, but get
// no answer until [Daemon.Run] is called. The caller must call Run, [Daemon.Check] or [Daemon.Close].
func Open(options Options) (*Daemon, error) {
	s, err := load(options)
	if err != nil {
		return nil, err
	}
	d := &Daemon{
		setup: s, startedAt: time.Now(), gate: identity.Gate{Dir: s.dir, Name: s.name},
		stored: make(chan struct{}), regrouped: make(chan struct{}, 1), syncNow: make(chan struct{}, 1), drain: make(chan struct{}, 1),
	}
	d.mailbox = mailbox.OpenInDaemon(s.dir, mailbox.Daemon{Name: s.name, WakeOutbox: func() { d.outbox.Look() }})
	d.inbox, d.ledger, d.mailbox.Mesh = d.mailbox.Inbox(), d.mailbox.Ledger(), d.meshTransport
	if options.Mesh != nil {
		if d.mesh, err = mesh.NewClient(mesh.Source(*options.Mesh)); err != nil {
			return nil, err
		}
	}
	if d.claim, err = local.Claim(s.dir, d.metadata()); err != nil {
		return nil, err
	}
	if d.writer, err = d.inbox.NewWriter(store.WriterOptions{Logger: d.log}); err != nil {
		d.claim.Release()
		return nil, err
	}
	d.receiver = &mailbox.Receiver{Ledger: d.ledger, Append: d.append, Log: d.log}
	d.frames = local.NewFrameReceiver(d.dir, d.name, d.receiver.Accept)
	return d, nil
}

func (d *Daemon) metadata() registry.Metadata {
	host := cmp.Or(d.options.Host, d.config.Host, "generic")
	return registry.Metadata{
		Name: d.name, SessionName: host + " adapter", Cwd: d.cwd, Model: registry.KindAdapterd, Status: "idle",
		PID: os.Getpid(), StartedAt: d.startedAt.UnixMilli(), Description: d.dir.Description(d.name),
		Kind: registry.KindAdapterd, Host: host, Inbox: d.inbox.Path(),
		Capabilities: []string{registry.CanInline, registry.CanDedupe, registry.CanCallback, registry.CanReplyTo, registry.CanControl, registry.CanTasks, registry.CanLinks, registry.CanLedger, registry.CanDrain},
	}
}

// Name returns the name that d holds.
func (d *Daemon) Name() string { return d.name }

// Close closes the Inbox and releases the name. Call it only for a Daemon that was never run.
func (d *Daemon) Close() error {
	err := d.writer.Close()
	d.claim.Release()
	return err
}

// Check tests the connection to the Mesh, if d has Mesh options, by joining and leaving again. It runs no
// handler, and it closes d.
func (d *Daemon) Check(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, d.Close()) }()
	leave, err := d.joinMesh(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if status := d.meshStatus(); status != "" && status != wire.MeshConnected {
		return errors.New("cannot join the Mesh: " + status)
	}
	return nil
}

// Run serves until ctx ends. It then gives the handlers up to ten seconds to finish, and closes d. If
// ready is not nil, Run calls it once everything has started. Run returns an error if the daemon could
// not start, or if it lost its name.
func (d *Daemon) Run(ctx context.Context, ready func()) (err error) {
	member := d.newMember()
	defer member.Leave()
	defer func() { err = errors.Join(err, d.Close()) }()
	d.noteInheritance()

	// The parts stop in the reverse of the order in which they start. The socket must stay open longer than the
	// handlers and the outbox, because receivers use it to verify what those two send.
	socket := local.NewServer(d.claim, d.handle, d.log)
	defer socket.Close()
	// If this fails, the next Sync catches up.
	defer func() { _ = cmp.Or(d.noteRun(time.Now()), d.ledger.Sync(d.name)) }()
	d.outbox = d.startOutbox()
	defer d.noteStranded()
	defer within(2*time.Second, d.outbox.Close)
	d.dispatcher = dispatch.New(d.mailbox, d.writer, d.log, d.handlersChanged)
	defer within(drainTime, d.dispatcher.Close)
	if err := d.apply(d.config); err != nil {
		return err
	}
	d.setRunning(true)
	defer d.setRunning(false)
	socket.Start()

	ctx, stop := context.WithCancel(ctx)
	lost := make(chan error, 1)
	var keeping sync.WaitGroup
	defer keeping.Wait()
	defer stop()
	keeping.Go(func() {
		lost <- d.claim.Keep(ctx, func() { d.log.Warn("the socket was removed or replaced, and is bound again") })
	})
	member.HasFreeSlot, member.Freed, member.Holds = d.dispatcher.HasFreeSlot, d.dispatcher.Freed(), d.dispatcher.Holds
	keeping.Go(func() { member.Serve(ctx) })
	keeping.Go(func() { d.keepLedger(ctx) })
	keeping.Go(func() { d.stopWhenDrained(ctx) })
	leave, err := d.joinMesh(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if ready != nil {
		ready()
	}
	select {
	case err = <-lost: // nil when ctx ends
	case <-d.stored:
		d.dispatcher.Finish(ctx)
	}
	return err
}

func (d *Daemon) setRunning(running bool) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	d.running = running
}

func within(limit time.Duration, stop func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	stop(ctx)
}

// Reload reads the config file again, and replaces the handlers that have changed. If [CheckConfig] would reject one
// of the handlers, Reload returns that error and keeps the old config. A reload never changes the daemon's name or
// host. Reload fails if d is not running.
func (d *Daemon) Reload() error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	if !d.running {
		return errors.New("the daemon is not running")
	}
	c, err := d.loadConfig()
	if err == nil {
		err = d.checkReload(c)
	}
	if err == nil {
		err = d.apply(c)
	}
	if err != nil {
		d.log.Error("the config was not reloaded; the old one stays", "error", inert.Line(err.Error()))
	} else {
		d.log.Info("reloaded the config", "handlers", len(c.Handlers))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reloadErr = err
	if err == nil {
		d.config = c
		d.regroup()
	}
	return err
}

func (d *Daemon) apply(c *config.Config) error {
	d.recording.Lock()
	defer d.recording.Unlock()
	handlers := d.handlers(c)
	d.settings = registry.Settings{
		Name: d.name, Retention: c.Retention, MaxPending: c.MaxPending, MaxHops: c.MaxHops,
		Agent: d.options.Agent, RunsCommand: d.options.RunsCommand,
	}
	if len(handlers) > 0 {
		d.settings.StartCommand = d.options.StartCommand
	}
	if !d.running { // The handlers read the saved settings, so at startup those are saved first.
		d.recordSettings(handlers)
	}
	if err := d.dispatcher.Set(handlers); err != nil {
		return err
	}
	if d.running {
		d.recordSettings(d.dispatcher.Handlers())
	}
	d.writer.SetOptions(store.WriterOptions{Retention: c.Retention, MaxPending: c.MaxPending, Spare: d.spare})
	d.verifier.Pin(c.Trust)
	return nil
}

// handlersChanged is called when a plugin has reported its role, or when a handler's ability to work has changed.
func (d *Daemon) handlersChanged() {
	d.recording.Lock()
	defer d.recording.Unlock()
	d.recordSettings(d.dispatcher.Handlers())
	d.regroup()
}

// recordSettings saves the facts about this name that other processes need. The caller holds d.recording.
func (d *Daemon) recordSettings(handlers []dispatch.Handler) {
	d.settings.Answers, d.settings.IgnoresCorrections = dispatch.Answers(handlers), dispatch.IgnoresCorrections(handlers)
	trouble := d.dispatcher.Ready()
	d.settings.Jobs = dispatch.Jobs(handlers)
	d.settings.Unable = !d.forAgent() && ((trouble != nil && !errors.Is(trouble, pool.ErrStarting)) || d.dispatcher.OverBudget() != "")
	if err := d.dir.SaveSettings(d.settings); err != nil {
		d.log.Warn("could not record the limits for messages that arrive while the daemon is down", "error", err)
	}
}

// noteInheritance warns if the Inbox has pending Handoffs from when another project used this name. That can happen
// by default: the folders a/app and b/app get the same name.
func (d *Daemon) noteInheritance() {
	previous, err := d.dir.MoveIn(d.name, d.cwd)
	if err != nil {
		d.log.Warn("could not record the working directory", "error", err)
	}
	if previous == "" || previous == d.cwd {
		return
	}
	if count, err := d.inbox.Count(); err == nil && count.Pending > 0 {
		d.log.Warn("this name last ran in another directory, and you inherit its pending messages; use --name to keep them apart",
			"pending", count.Pending, "from", inert.Line(previous))
	}
}
