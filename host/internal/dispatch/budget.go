package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// This file counts the tokens that a handler uses, and enforces its daily_tokens.

// noUsageFile is a marker file in the state folder of a handler with daily_tokens. It exists while the
// plugin reports no tokens.
const noUsageFile = "no-usage"

func (w *worker) loadSpending() error {
	if w.DailyTokens == 0 {
		return nil
	}
	spent, err := w.d.ledger.Spending(w.d.name, w.Name)
	w.lane.mu.Lock()
	defer w.lane.mu.Unlock()
	w.lane.spent = spent
	return err
}

// ReportUsage implements [pluginproc.Actions].
func (a *actions) ReportUsage(u sdk.Usage) error {
	w, used := a.w, handoff.Usage(u)
	spent, err := w.d.ledger.AddUsage(w.d.name, w.Name, a.e, used)
	if err != nil {
		return err
	}
	a.counted = a.counted || used.Tokens() > 0
	w.lane.mu.Lock()
	// Another attempt may already have stored a higher total.
	if spent.Day != w.lane.spent.Day || spent.Tokens > w.lane.spent.Tokens {
		w.lane.spent = spent
	}
	w.lane.mu.Unlock()
	if why := w.overBudget(); why != "" {
		return w.d.ledger.SetDelay(w.d.name, why, tomorrow())
	}
	return nil
}

// noteCounted remembers whether the plugin reported any tokens for a round that succeeded.
func (w *worker) noteCounted(counted bool) {
	if path := filepath.Join(w.StateDir, noUsageFile); w.DailyTokens > 0 && counted {
		os.Remove(path)
	} else if w.DailyTokens > 0 {
		_ = os.WriteFile(path, nil, 0o600) // Only doctor's warning depends on it.
	}
}

// overBudget returns a message if the handler has used up today's tokens, and otherwise "".
func (w *worker) overBudget() string {
	w.lane.mu.Lock()
	defer w.lane.mu.Unlock()
	if used := w.lane.spent.On(time.Now()); w.DailyTokens > 0 && used >= w.DailyTokens {
		return fmt.Sprintf("the handler %s has used %d tokens today, and its daily_tokens is %d, so it waits until tomorrow", w.Name, used, w.DailyTokens)
	}
	return ""
}

func (w *worker) budgetWarning() string {
	if w.DailyTokens > 0 && durable.Exists(filepath.Join(w.StateDir, noUsageFile)) {
		return fmt.Sprintf("the handler %s has daily_tokens, but its agent reports no usage, so nothing is counted", w.Name)
	}
	return w.overBudget()
}

// keepBudget runs in the background, and tells the waiting tasks and the pools when the handler's
// budget runs out or is renewed.
func (w *worker) keepBudget(ctx context.Context) {
	for last := "?"; w.StateDir != ""; {
		if why := w.d.OverBudget(); why != last && w.d.ledger.SetDelay(w.d.name, why, tomorrow()) == nil {
			last = why
			w.d.changed()
		}
		if w.DailyTokens == 0 || !retry.Sleep(ctx, budgetPause()) {
			return
		}
	}
}

// OverBudget returns a message if one of the handlers has used up today's tokens, and otherwise "".
func (d *Dispatcher) OverBudget() (why string) {
	for _, w := range d.current() {
		why = cmp.Or(why, w.overBudget())
	}
	return why
}

// tomorrow returns the next midnight, in local time.
func tomorrow() time.Time {
	year, month, day := time.Now().Date()
	return time.Date(year, month, day+1, 0, 0, 0, 0, time.Local)
}

// budgetPause returns how long to sleep before the budget is checked again. It is at most a minute, because a single
// timer for midnight would fire late after a laptop has slept.
func budgetPause() time.Duration { return min(time.Until(tomorrow()), time.Minute) }
