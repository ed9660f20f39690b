package top

import (
	tea "charm.land/bubbletea/v2"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// review shows the full text of t's approval request, which the user must read before granting it. It keeps that
// particular request, because the task may move on to another request in the meantime.
func (m *model) review(t view.Task) {
	request := view.Post{At: store.Now(), From: t.To, To: "you", Kind: "request", Summary: "For the task: " + inert.Short(t.Summary, 60), Document: t.Approval.Text}
	m.thread = &thread{id: t.Approval.ID, request: t.Approval, turns: turns{list: []view.Post{request}}}
}

// decide grants or refuses a request.
func (m *model) decide(a *ledger.Approval, grant bool) tea.Cmd {
	if grant && !m.thread.seenToEnd {
		m.said = span{"there is more of the request; scroll to its end first", bad}
		return nil
	}
	if m.thread != nil && m.thread.request != nil {
		m.thread = nil
	}
	return func() tea.Msg {
		_, err := m.Mailbox.Approve(a.ID, grant)
		return result(a.ID+map[bool]string{true: " is approved", false: " is denied"}[grant], nil, err)
	}
}
