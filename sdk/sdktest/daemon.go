package sdktest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// Sent is a Handoff that a plugin sent with [sdk.Send] or [sdk.Forward].
type Sent struct {
	// ID is what the call returned.
	ID   string
	To   string
	Kind sdk.Kind
	// Summary and Document are, for a forward, the original's summary and body.
	Summary, Document string
	Forwarded         bool
}

// Sent returns what the plugin has sent so far, in order. As in the daemon, a
// repeated attempt adds nothing: to make one, pass the result of [Handoff] to
// [Plugin.Handle] twice.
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

// Refuse makes sends and forwards to an address fail with err, or work again if
// err is nil.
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

func (a fakeActions) Send(_ context.Context, m sdk.Message) (string, error) {
	return a.record(m.Key, Sent{To: m.To, Kind: m.Kind, Summary: m.Summary, Document: m.Document})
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

func (a fakeActions) Progress(_ context.Context, note string) error {
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	if a.handoff.Kind == sdk.Task {
		a.p.notes = append(a.p.notes, note)
	}
	return nil
}
