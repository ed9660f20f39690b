package sdktest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// Sent is a Handoff that a plugin sent with [sdk.Send], [sdk.Ask] or [sdk.Forward].
type Sent struct {
	// ID is the id that the plugin's call returned.
	ID   string
	To   string
	Kind sdk.Kind
	// For a forwarded Handoff, Summary and Document are the original's summary and body.
	Summary, Document string
	Forwarded         bool
	// Re and Deadline are copied from the [sdk.Message].
	Re       string
	Deadline time.Time
}

// Sent returns the messages that the plugin has sent so far, in order. As in the daemon, a repeated
// attempt does not send a message again. To test a repeated attempt, pass the same result of [Handoff]
// to [Plugin.Handle] twice.
func (p *Plugin) Sent() []Sent {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.sent)
}

// Progress returns the notes that the plugin has reported on tasks so far.
func (p *Plugin) Progress() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.notes)
}

// Attached returns the files that were attached to the [Sent] with the given id. The map holds each
// file's content, by name.
func (p *Plugin) Attached(id string) map[string][]byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.attached[id]
}

// Transcript returns the text that the plugin has passed to [sdk.Transcribe] so far.
func (p *Plugin) Transcript() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.transcript)
}

// Usage returns the total that the plugin has passed to [sdk.ReportUsage] so far.
func (p *Plugin) Usage() sdk.Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.usage
}

// Refuse makes sends and forwards to the address to fail with err. If err is nil, they work again.
func (p *Plugin) Refuse(to string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refused[to] = err
}

// fakeActions record in p what the plugin does during one attempt.
type fakeActions struct {
	p       *Plugin
	handoff sdk.Handoff
}

func (a fakeActions) Send(_ context.Context, m pluginproc.Message) (string, error) {
	files, err := readFiles(m.Attach)
	if err != nil {
		return "", err
	}
	id, err := a.record(m.Key, Sent{To: m.To, Kind: m.Kind, Summary: m.Summary, Document: m.Document, Re: m.Re, Deadline: m.Deadline})
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	a.p.attached[id] = files
	return id, err
}

func (a fakeActions) Wait(ctx context.Context, id, re string) (sdk.Outcome, error) {
	a.p.mu.Lock()
	o, known := a.p.outcomes[id]
	i := slices.IndexFunc(a.p.sent, func(s Sent) bool { return s.ID == id })
	sent := a.p.sent
	a.p.mu.Unlock()
	switch {
	case known:
		return o, nil
	case i < 0:
		return o, sdk.Permanent(fmt.Errorf("the plugin has asked no task %q", id))
	}
	asked := sent[i]
	if !asked.Deadline.IsZero() {
		var stop func()
		ctx, stop = context.WithDeadline(ctx, asked.Deadline)
		defer stop()
	}
	if a.p.Answer != nil {
		o = a.p.Answer(ctx, asked)
	} else {
		<-ctx.Done()
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		o = sdk.Outcome{Status: sdk.Expired, Summary: "Task " + id + " is expired"}
	} else if ctx.Err() != nil {
		return o, ctx.Err()
	}
	o.From, o.Status = cmp.Or(o.From, asked.To), cmp.Or(o.Status, sdk.Done)
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	if o.ID = id; a.p.asking[re] { // The message answered a question from the task re.
		o.ID = re
	}
	a.p.outcomes[id], a.p.asking[o.ID] = o, o.Status == sdk.NeedsInput
	return o, nil
}

func (a fakeActions) Forward(_ context.Context, to string) (string, error) {
	h := a.handoff
	return a.record("forward", Sent{To: to, Kind: h.Kind, Summary: h.Summary, Document: h.Body, Forwarded: true})
}

func (a fakeActions) record(key string, s Sent) (string, error) {
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", s.To, key, a.handoff.Record))
	s.ID = fmt.Sprintf("sent-%x", sum[:8])
	if slices.ContainsFunc(a.p.sent, func(earlier Sent) bool { return earlier.ID == s.ID }) {
		return s.ID, nil
	}
	if err := a.p.refused[s.To]; err != nil {
		return "", err
	}
	a.p.sent = append(a.p.sent, s)
	return s.ID, nil
}

func (a fakeActions) Progress(note string) error {
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	if a.handoff.Kind == sdk.Task {
		a.p.notes = append(a.p.notes, note)
	}
	return nil
}

func (a fakeActions) Transcribe(_ sdk.RemarkKind, text string) error {
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	if text != "" {
		a.p.transcript = append(a.p.transcript, text)
	}
	return nil
}

func (a fakeActions) ReportUsage(u sdk.Usage) error {
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	a.p.usage.InputTokens += u.InputTokens
	a.p.usage.OutputTokens += u.OutputTokens
	a.p.usage.CostUSD += u.CostUSD
	return nil
}

func (a fakeActions) Approve(ctx context.Context, text string) (bool, error) {
	if _, verified := a.handoff.Sender.Verified(); !verified || a.handoff.Kind != sdk.Task {
		return false, pluginproc.ErrNoApproval
	}
	return a.p.Approve != nil && a.p.Approve(ctx, text), nil
}
