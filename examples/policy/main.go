// Command policy is a guard. It declines a task, or a correction to one, that matches a
// pattern, so that the handlers behind it never get that.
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

// Handle passes h by returning no reply and no error.
func (p *policy) Handle(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
	texts := []string{h.Summary, h.Body}
	// A retry brings its thread with it, including any correction that was declined.
	for _, post := range slices.Concat(h.After, h.History) {
		texts = append(texts, post.Subject, post.Text)
	}
	for i, pattern := range p.Deny {
		if slices.ContainsFunc(texts, pattern.MatchString) {
			// The summary does not quote the pattern, which a retry would then match.
			return sdk.Result{Reply: &sdk.Reply{Status: sdk.Declined, Summary: fmt.Sprintf("Rule %d of the policy forbids this", i+1)}}, nil
		}
	}
	return sdk.Result{}, nil
}
