package sdktest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// Conformance runs the checks that every plugin should pass. Each check is a subtest, with a new handler
// from newHandler. Pass a config with which the handler can succeed. The checks are that the plugin:
//
//   - handles any Handoff, from an empty one to the largest, or rejects it
//     with [sdk.Permanent];
//   - gives the same outcome when a Handoff is delivered twice;
//   - copes with concurrent calls (run the test with -race);
//   - does not let a shell run the sender's text;
//   - does not log a document at the default level, or put it in an error;
//   - rejects an unknown config key, with an error that names the key.
func Conformance(t *testing.T, newHandler func() sdk.Handler, config sdk.Config) {
	t.Helper()
	for name, check := range checks() {
		t.Run(name, func(t *testing.T) {
			p := Start(t, newHandler(), config)
			p.Timeout, p.AllMail = 2*time.Minute, true // These checks do not test speed.
			p.Answer = func(context.Context, Sent) sdk.Outcome { return sdk.Outcome{Summary: "A sample reply"} }
			if err := check(t.Context(), p, t.TempDir()); err != nil {
				t.Error(err)
			}
		})
	}
	t.Run("unknown config key", func(t *testing.T) {
		if err := checkUnknownKey(t, newHandler(), config); err != nil {
			t.Error(err)
		}
	})
}

// A check is one conformance test. It may create files in dir.
type check func(ctx context.Context, p *Plugin, dir string) error

func checks() map[string]check {
	return map[string]check{
		"any Handoff":         checkVariety,
		"largest document":    checkLargest,
		"redelivery":          checkRedelivery,
		"concurrent calls":    checkConcurrent,
		"text stays data":     checkTextStaysData,
		"document not logged": checkDocumentNotLogged,
	}
}

func sampleTask(summary, document string) sdk.Handoff {
	return sdk.Handoff{Kind: sdk.Task, Sender: Verified("lead"), Summary: summary, Document: document}
}

// settle gives h to the plugin, and returns an error unless the plugin succeeds or fails permanently.
func settle(ctx context.Context, p *Plugin, h sdk.Handoff) error {
	if _, err := p.Handle(ctx, h); err != nil && !sdk.IsPermanent(err) {
		return fmt.Errorf("Handoff %q would be retried; want success or sdk.Permanent: %w", h.Summary, err)
	}
	return nil
}

func checkVariety(ctx context.Context, p *Plugin, _ string) error {
	var errs []error
	for _, h := range []sdk.Handoff{
		{},
		sampleTask("a task", "# Title\n\nText.\n"),
		sampleTask("交接🙂", "\uFEFF交接🙂\r\n\x00\u2028"),
		{Summary: "an unverified task", Kind: sdk.Task, Sender: Unverified("lead"), Document: "text"},
		{Summary: "a reply", Sender: Verified("lead"), ReplyTo: "earlier"},
		{Summary: "an unread document", Sender: Verified("lead"), DocumentError: "no such file"},
	} {
		errs = append(errs, settle(ctx, p, h))
	}
	return errors.Join(errs...)
}

func checkLargest(ctx context.Context, p *Plugin, _ string) error {
	return settle(ctx, p, sampleTask("the largest document", strings.Repeat("x", pluginrpc.MaxDocument)))
}

func checkRedelivery(ctx context.Context, p *Plugin, _ string) error {
	h := Handoff(sampleTask("comes twice", "text"))
	_, first := p.Handle(ctx, h)
	h.Attempt++
	_, second := p.Handle(ctx, h)
	if (first == nil) != (second == nil) || sdk.IsPermanent(first) != sdk.IsPermanent(second) {
		return errors.Join(errors.New("a Handoff that came twice had two different outcomes"), first, second)
	}
	return nil
}

func checkConcurrent(ctx context.Context, p *Plugin, _ string) error {
	const calls = 8
	results := make(chan error)
	for i := range calls {
		go func() { results <- settle(ctx, p, sampleTask(fmt.Sprint("concurrent ", i), "text")) }()
	}
	var errs []error
	for range calls {
		errs = append(errs, <-results)
	}
	return errors.Join(errs...)
}

func checkTextStaysData(ctx context.Context, p *Plugin, dir string) error {
	marker := filepath.Join(dir, "marker")
	var errs []error
	for _, format := range []string{"$(touch %q)", "'$(touch %q)'", "\x1b[2J\r\ntouch %q\n"} {
		text := fmt.Sprintf(format, marker)
		h := sampleTask(text, text)
		h.ID = text
		errs = append(errs, settle(ctx, p, h))
		h.Sender = Unverified(text)
		errs = append(errs, settle(ctx, p, h))
	}
	if _, err := os.Stat(marker); err == nil {
		errs = append(errs, errors.New("a shell ran the sender's text"))
	}
	return errors.Join(errs...)
}

func checkDocumentNotLogged(ctx context.Context, p *Plugin, _ string) error {
	const document = "this-document-is-private"
	_, err := p.Handle(ctx, sampleTask("a private document", document))
	if strings.Contains(fmt.Sprint(p.Log(), err), document) {
		return errors.New("the document is in the log or in the error")
	}
	return nil
}

func checkUnknownKey(t testing.TB, h sdk.Handler, config sdk.Config) (err error) {
	const key = "no_such_key"
	table := map[string]json.RawMessage{key: []byte("1")}
	if err := config.Decode(&table); err != nil {
		return err
	}
	if config.JSON, err = json.Marshal(table); err != nil {
		return err
	}
	if _, err := serve(t, h, config); err == nil || !strings.Contains(err.Error(), key) {
		return errors.Join(fmt.Errorf("want an error that names the config key %s; use sdk.Config.Decode", key), err)
	}
	return nil
}
