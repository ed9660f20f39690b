package config

import (
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A Rule selects the Handoffs that a handler gets. The zero Rule matches every Handoff.
type Rule struct {
	From     []string
	Verified bool
	Methods  []handoff.Method
	Kinds    []handoff.Kind
	Until    time.Time
}

// Excludes describes the condition of r that a Handoff fails, or returns "" if the Handoff matches. Only a verified
// sender can meet a condition on the sender (From, Methods or Verified).
func (r Rule) Excludes(kind handoff.Kind, sender handoff.Label, now time.Time) string {
	name, verified := sender.Proven()
	switch {
	case !r.Until.IsZero() && !now.Before(r.Until):
		return "until = " + r.Until.UTC().Format(time.RFC3339) + " has passed"
	case r.Kinds != nil && !slices.Contains(r.Kinds, kind):
		return fmt.Sprintf("kinds = %q", r.Kinds)
	case r.From != nil && !verified:
		return fmt.Sprintf("from = %q, and the sender is unverified", r.From)
	case r.From != nil && !slices.Contains(r.From, name):
		return fmt.Sprintf("from = %q", r.From)
	case r.Methods != nil && (!verified || !slices.Contains(r.Methods, sender.Method)):
		return fmt.Sprintf("methods = %q", r.Methods)
	case r.Verified && !verified:
		return "verified = true"
	}
	return ""
}
