package main

import (
	"testing"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

var config = sdk.Config{JSON: []byte(`{"rules": [{"match": "(?i)review", "to": "reviewer"}, {"match": "test", "to": "@testers"}]}`)}

func TestTheFirstRuleThatMatchesWins(t *testing.T) {
	plugin := sdktest.Start(t, new(router), config)
	for _, summary := range []string{"Review the tests", "Run the tests"} {
		if result, err := plugin.Handle(t.Context(), sdk.Handoff{Kind: sdk.Task, Summary: summary}); err != nil || result.Reply != nil {
			t.Fatalf("Handle = %+v, %v", result, err)
		}
	}
	if sent := plugin.Sent(); len(sent) != 2 || sent[0].To != "reviewer" || sent[1].To != "@testers" || !sent[0].Forwarded {
		t.Errorf("sent %+v", sent)
	}
}

func TestATaskThatNoRuleMatchesIsDeclined(t *testing.T) {
	plugin := sdktest.Start(t, new(router), config)
	result, err := plugin.Handle(t.Context(), sdk.Handoff{Kind: sdk.Task, Summary: "Make tea"})
	if err != nil || result.Reply == nil || result.Reply.Status != sdk.Declined || len(plugin.Sent()) > 0 {
		t.Errorf("Handle = %+v, %v; sent %+v", result, err, plugin.Sent())
	}
}

func TestConformance(t *testing.T) {
	sdktest.Conformance(t, func() sdk.Handler { return new(router) }, sdk.Config{JSON: []byte(`{"rules": [{"to": "anyone"}]}`)})
}
