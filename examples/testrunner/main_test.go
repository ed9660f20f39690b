package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

func TestItReportsEachStepAndAChangeOfResult(t *testing.T) {
	config := sdk.Config{Dir: t.TempDir(), StateDir: t.TempDir(), JSON: []byte(`{"steps": ["echo broken; test -e mended", "true"], "notify": "lead"}`)}
	plugin := sdktest.Start(t, new(runner), config)
	result, err := plugin.Handle(t.Context(), sdk.Handoff{Kind: sdk.Task, Sender: sdktest.Verified("lead")})
	if err != nil || result.Reply.Status != sdk.Failed || result.Reply.Document != "broken\n" || len(plugin.Sent()) > 0 {
		t.Fatalf("Handle = %+v, %v; sent %+v", result.Reply, err, plugin.Sent())
	}

	if err := os.WriteFile(filepath.Join(config.Dir, "mended"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	plugin = sdktest.Start(t, new(runner), config) // as after a restart
	if result, err = plugin.Handle(t.Context(), sdk.Handoff{Kind: sdk.Task, Sender: sdktest.Verified("lead")}); err != nil || result.Reply.Status != sdk.Done {
		t.Fatalf("Handle = %+v, %v", result.Reply, err)
	}
	if got, want := plugin.Progress(), []string{"step 1 of 2: echo broken; test -e mended", "step 2 of 2: true"}; !slices.Equal(got, want) {
		t.Errorf("progress = %q, want %q", got, want)
	}
	if sent := plugin.Sent(); len(sent) != 1 || sent[0].To != "lead" || sent[0].Summary != "The result has changed. Every step passed" {
		t.Errorf("sent %+v", sent)
	}
}

func TestConformance(t *testing.T) {
	sdktest.Conformance(t, func() sdk.Handler { return new(runner) }, sdk.Config{JSON: []byte(`{"steps": ["true"]}`)})
}
