package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A sampleEvent is one line of the JSON that "handlers test" prints. It describes either an action that the plugin
// requested, or the plugin's result.
type sampleEvent struct {
	Event    string `json:"event"`
	To       string `json:"to,omitempty"`
	Status   string `json:"status,omitempty"`
	Summary  string `json:"summary,omitempty"`
	Document string `json:"document,omitempty"`
}

// printedActions takes the place of the daemon in "handlers test". It prints the actions that a plugin requests, such
// as a send, instead of performing them.
type printedActions struct{}

func (printedActions) Send(_ context.Context, m pluginproc.Message) (string, error) {
	what := string(m.Kind)
	if len(m.Attach) > 0 {
		what += " with " + inert.Count(len(m.Attach), "attachment")
	}
	event := sampleEvent{Event: "send", To: m.To, Summary: m.Summary, Document: m.Document}
	return handoff.NewID(), cli.Report(event, "would send %s a %s: %s", m.To, what, inert.Short(m.Summary, 200))
}

func (printedActions) Wait(_ context.Context, id, _ string) (sdk.Outcome, error) {
	o := sdk.Outcome{ID: id, From: "tester", Status: sdk.Done, Summary: "A sample reply", Body: "This is a sample, from xfer handlers test.\n"}
	return o, cli.Report(sampleEvent{Event: "wait"}, "would wait for its reply, and gets a sample one")
}

func (printedActions) Forward(_ context.Context, to string) (string, error) {
	return handoff.NewID(), cli.Report(sampleEvent{Event: "forward", To: to}, "would forward it to %s", to)
}

func (printedActions) Progress(note string) error {
	cli.Hint("progress: %s", note)
	return nil
}

func (printedActions) Transcribe(sdk.RemarkKind, string) error { return nil }

func (printedActions) ReportUsage(u sdk.Usage) error {
	cli.Hint("usage: %v", handoff.Usage(u))
	return nil
}

func (printedActions) Approve(_ context.Context, text string) (bool, error) {
	return false, cli.Report(sampleEvent{Event: "approve", Summary: text}, "would wait for approval, which a test refuses: %s", text)
}

func printResult(result sdk.Result, err error) error {
	switch reply := result.Reply; {
	case sdk.IsPermanent(err):
		return fmt.Errorf("%w (permanent: the message would be dead)", err)
	case sdk.IsNotReady(err):
		return fmt.Errorf("%w (not ready: the message would wait)", err)
	case err != nil:
		return err
	case reply != nil && cli.JSON:
		return cli.PrintJSON(sampleEvent{Event: "reply", Status: string(cmp.Or(reply.Status, sdk.Done)), Summary: reply.Summary, Document: reply.Document})
	case reply != nil:
		_, err = fmt.Printf("%s, with this reply: %s\n%s\n", cmp.Or(reply.Status, sdk.Done), inert.Line(reply.Summary), inert.Text(reply.Document))
		return err
	case result.Disposition == sdk.Leave:
		return cli.Report(sampleEvent{Event: "leave"}, "done, with no reply, and left pending for inbox take")
	case result.Disposition == sdk.Later:
		return cli.Report(sampleEvent{Event: "later"}, "done for now, and left open for a later reply")
	}
	return cli.Report(sampleEvent{Event: "done"}, "done")
}
