package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

func TestTheTimeoutStopsDuringAnApprovalAndGoesOnAfterIt(t *testing.T) {
	task := sdk.Handoff{Kind: sdk.Task, Sender: sdktest.Verified("lead")}
	plugin := sdktest.Start(t, sdk.HandlerFunc(func(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
		if h.Summary == "ask" {
			if granted, err := sdk.Approve(ctx, "deploy"); !granted {
				return sdk.Result{}, fmt.Errorf("not granted: %w", err)
			}
		}
		<-ctx.Done()
		return sdk.Result{}, errors.Join(errors.New("it worked until the end"), sdk.ReportUsage(ctx, sdk.Usage{InputTokens: 7}))
	}), sdk.Config{})
	plugin.Timeout = time.Second
	plugin.Approve = func(ctx context.Context, _ string) bool {
		_, err := plugin.Handle(ctx, task) // This lasts a whole timeout.
		return strings.Contains(fmt.Sprint(err), "timed out")
	}
	asking := task
	asking.Summary = "ask"
	_, err := plugin.Handle(t.Context(), asking)
	if expect.Error(t, err, "timed out after 1s: it worked until the end"); plugin.Usage().InputTokens != 14 {
		t.Errorf("the usage is %+v", plugin.Usage())
	}
}

func TestSendAttachesFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.bin")
	expect.OK(t, os.WriteFile(path, []byte{0, 0xff}, 0o600))
	plugin := sdktest.Start(t, sdk.HandlerFunc(func(ctx context.Context, _ sdk.Handoff) (sdk.Result, error) {
		_, err := sdk.Send(ctx, sdk.Message{To: "lead", Summary: "The report"}, path)
		return sdk.Result{}, err
	}), sdk.Config{})
	_, err := plugin.Handle(t.Context(), sdk.Handoff{})
	if expect.OK(t, err); string(plugin.Attached(plugin.Sent()[0].ID)["report.bin"]) != "\x00\xff" {
		t.Errorf("it sent %+v", plugin.Sent())
	}
}
