// Command policy is a guard: a plugin that screens Handoffs before another handler gets them. It
// declines any task or correction that matches one of its patterns, so the guarded handlers never see
// that message.
//
//	[handlers.policy]
//	plugin = "./policy"
//	config = { deny = ["(?i)production", "rm -rf"] }
//
//	[handlers.work]
//	plugin = "agent"
//	guards = ["policy"]
//	config = { command = "claude-agent-acp" }
package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func main() { sdk.Serve(new(policy)) }

type policy struct {
	Deny []*regexp.Regexp `json:"deny"`
}

func (p *policy) Configure(config sdk.Config) error {
	if err := config.Decode(p); err != nil {
		return err
	}
	if len(p.Deny) == 0 {
		return errors.New(`deny: missing; add some patterns, such as deny = ["production"]`)
	}
	return nil
}

// Handle declines h if it matches a pattern. To let h through, it returns no reply and no error.
func (p *policy) Handle(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
	texts := []string{h.Summary, h.Body}
	// Check the earlier messages too. A retried task carries its whole thread, including any correction
	// that was declined.
	for _, post := range slices.Concat(h.After, h.History) {
		texts = append(texts, post.Subject, post.Text)
	}
	for i, pattern := range p.Deny {
		if slices.ContainsFunc(texts, pattern.MatchString) {
			// Do not quote the pattern. This reply becomes part of the thread, so a retry would match
			// it.
			return sdk.Result{Reply: &sdk.Reply{Status: sdk.Declined, Summary: fmt.Sprintf("Rule %d of the policy forbids this", i+1)}}, nil
		}
	}
	return sdk.Result{}, nil
}
