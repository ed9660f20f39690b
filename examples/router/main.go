// Command router is a plugin that forwards each Handoff to the address of the first rule whose pattern
// matches the Handoff's summary. The answer to a forwarded task goes back to the original asker.
//
//	[handlers.route]
//	plugin = "./router"
//	verified = true
//	consume = true
//	config.rules = [
//	  { match = "(?i)review", to = "reviewer" },
//	  { match = "(?i)test", to = "tester" },
//	]
package main

import (
	"context"
	"errors"
	"regexp"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func main() {
	sdk.Serve(new(router))
}

type router struct {
	Rules []struct {
		Match *regexp.Regexp `json:"match"` // A rule with no pattern matches every Handoff.
		To    string         `json:"to"`
	} `json:"rules"`
}

func (r *router) Configure(config sdk.Config) error {
	if err := config.Decode(r); err != nil {
		return err
	}
	for _, rule := range r.Rules {
		if rule.To == "" {
			return errors.New(`rules: one has no address; write { match = "review", to = "reviewer" }`)
		}
	}
	return nil
}

func (r *router) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	for _, rule := range r.Rules {
		if rule.Match == nil || rule.Match.MatchString(h.Summary) {
			_, err := sdk.Forward(ctx, rule.To)
			return sdk.Result{Disposition: sdk.Consume}, err
		}
	}
	if h.Kind == sdk.Task {
		reply := &sdk.Reply{Status: sdk.Declined, Summary: "No rule matches this task"}
		return sdk.Result{Reply: reply, Disposition: sdk.Consume}, nil
	}
	return sdk.Result{Disposition: sdk.Leave}, nil
}
