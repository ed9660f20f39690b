package sdktest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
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

// Attached returns the files that went with the [Sent] that has an id, by name.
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

// Usage returns the sum of what the plugin has reported so far.
func (p *Plugin) Usage() sdk.Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.usage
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

func (a fakeActions) Send(_ context.Context, m sdk.Message, attach []string) (string, error) {
	files := map[string][]byte{}
	for _, path := range attach {
		data, err := os.ReadFile(path)
		if err != nil {
			return "", sdk.Permanent(err)
		}
		files[filepath.Base(path)] = data
	}
	id, err := a.record(m.Key, Sent{To: m.To, Kind: m.Kind, Summary: m.Summary, Document: m.Document})
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	a.p.attached[id] = files
	return id, err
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
