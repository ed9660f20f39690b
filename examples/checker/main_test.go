package main

import (
	"context"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

var config = sdk.Config{JSON: []byte(`{"to": "writer"}`)}

func TestItAsksAgainAfterABadAnswer(t *testing.T) {
	plugin := sdktest.Start(t, new(checker), config)
	plugin.Answer = func(_ context.Context, task sdktest.Sent) sdk.Outcome {
		if task.Re == "" {
			return sdk.Outcome{Body: "Sure, here it is"}
		}
		return sdk.Outcome{Body: "[1, 2]"}
	}
	_, err := plugin.Handle(t.Context(), sdk.Handoff{Kind: sdk.Task, Sender: sdktest.Verified("lead"), Summary: "List the ids"})
	if replies := plugin.Replies(); err != nil || len(plugin.Sent()) != 2 || len(replies) != 1 || replies[0].Document != "[1, 2]" {
		t.Errorf("replied %+v after asking %+v, with the error %v", replies, plugin.Sent(), err)
	}
}

func TestConformance(t *testing.T) {
	sdktest.Conformance(t, func() sdk.Handler { return new(checker) }, config)
}
