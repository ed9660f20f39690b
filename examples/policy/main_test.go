package main

import (
	"testing"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

var config = sdk.Config{JSON: []byte(`{"deny": ["(?i)production"]}`)}

func TestItDeclinesOnlyWhatMatches(t *testing.T) {
	plugin := sdktest.Start(t, new(policy), config)
	for _, h := range []sdk.Handoff{
		{ID: "fine", Summary: "Deploy to staging"},
		{ID: "body", Summary: "Deploy", Body: "to Production"},
		{ID: "retry", Summary: "Deploy", History: []sdk.Post{{Text: "No, to production"}}},
	} {
		h.Kind, h.Sender = sdk.Task, sdktest.Verified("lead")
		if _, err := plugin.Handle(t.Context(), h); err != nil {
			t.Fatal(err)
		}
	}
	if r := plugin.Replies(); len(r) != 2 || r[0].Task != "body" || r[1].Task != "retry" || r[0].Status != sdk.Declined {
		t.Errorf("replies = %+v", r)
	}
}

func TestConformance(t *testing.T) {
	sdktest.Conformance(t, func() sdk.Handler { return new(policy) }, config)
}
