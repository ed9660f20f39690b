package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

func TestItReturnsTheMatchingLinesAsAFile(t *testing.T) {
	config := sdk.Config{Dir: t.TempDir(), JSON: []byte(`{"files": "*.log"}`)}
	for name, text := range map[string]string{"a.log": "fine\nreset by peer\n", "b.log": "fine\n"} {
		if err := os.WriteFile(filepath.Join(config.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	plugin := sdktest.Start(t, new(searcher), config)
	_, err := plugin.Handle(t.Context(), sdk.Handoff{Kind: sdk.Task, Sender: sdktest.Verified("lead"), Summary: "reset"})
	if r := plugin.Replies(); err != nil || len(r) != 1 || string(r[0].Files["matches.txt"]) != "a.log:2: reset by peer\n" {
		t.Errorf("replied %+v, with the error %v", r, err)
	}
	if notes := plugin.Progress(); !slices.Equal(notes, []string{"file 1 of 2", "file 2 of 2"}) {
		t.Errorf("progress = %q", notes)
	}
}

func TestConformance(t *testing.T) {
	sdktest.Conformance(t, func() sdk.Handler { return new(searcher) }, sdk.Config{JSON: []byte(`{"files": "*.log"}`)})
}
