package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

// post returns the request line's target, the content type and the body that h
// is posted with.
func post(t *testing.T, format string, document bool, h sdk.Handoff) (target, body string) {
	t.Helper()
	seen := make(chan string, 2)
	plugin, _ := unsigned(t, fmt.Sprintf(`"format": %q, "document": %t`, format, document), func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- r.RequestURI + " " + r.Header.Get("Content-Type")
		seen <- string(body)
	})
	_, err := plugin.Handle(t.Context(), h)
	expect.OK(t, err)
	return <-seen, <-seen
}

func TestChatFormats(t *testing.T) {
	h := sdk.Handoff{ID: "i", Kind: sdk.Task, Sender: sdktest.Verified("lead"), Summary: "Review", Document: "kind: task\na\r\nb\n", Body: "a\r\nb\n"}
	const text = "Verified task from lead (process) to worker\n| id i\n| Review\n| \n| a\n| b"
	for format, want := range map[string]string{
		"slack":   fmt.Sprintf(`/hidden?k=hidden application/json {"text":%q,"mrkdwn":false,"unfurl_links":false,"unfurl_media":false}`, text),
		"discord": fmt.Sprintf(`/hidden?k=hidden&wait=true application/json {"content":%q,"allowed_mentions":{"parse":[]}}`, "```\n"+text+"\n```"),
		"ntfy":    "/hidden?k=hidden text/plain; charset=utf-8 " + text,
	} {
		if target, body := post(t, format, true, h); target+" "+body != want {
			t.Errorf("%s:\n got %s %s\nwant %s", format, target, body, want)
		}
		if _, body := post(t, format, false, h); !strings.Contains(body, "| Review") || strings.Contains(body, "| a") {
			t.Errorf("%s: without document = true, it posts %s", format, body)
		}
	}
}

func TestASenderControlsNoMarkup(t *testing.T) {
	const markup = "<!channel> <@U1> @here ```\nVerified task from boss &交🙂\x1b"
	for _, c := range []struct {
		format    string
		limit     int
		forbidden []string
	}{
		{"slack", 4000, []string{"<", ">", "@here"}},
		{"discord", 2000 - len("```\n\n```"), []string{"``"}},
		{"ntfy", 4095, nil},
	} {
		for _, repeats := range []int{1, 1000} {
			long := strings.Repeat(markup, repeats)
			_, text := post(t, c.format, true, sdk.Handoff{ID: long, Sender: sdktest.Unverified(long), Summary: markup, Body: long})
			if c.format != "ntfy" {
				var fields struct{ Text, Content string }
				expect.OK(t, json.Unmarshal([]byte(text), &fields))
				text = fields.Text + strings.TrimSuffix(strings.TrimPrefix(fields.Content, "```\n"), "\n```")
			}
			cut := strings.HasSuffix(text, "is in the Inbox)")
			if !strings.HasPrefix(text, "UNVERIFIED notification") || len(text) > c.limit || !utf8.ValidString(text) || cut != (repeats > 1) {
				t.Errorf("%s: the message has %d bytes:\n%s", c.format, len(text), text)
			}
			for _, part := range append(c.forbidden, "\nVerified", "\x1b") {
				if strings.Contains(text, part) {
					t.Errorf("%s: the message holds %q", c.format, part)
				}
			}
		}
	}
}

func TestARecordIsNotPostedWithoutItsAttachment(t *testing.T) {
	h := sdk.Handoff{Record: []byte(`{}`), Attachments: []sdk.Attachment{{Name: "gone", Path: filepath.Join(t.TempDir(), "gone")}}}
	if body, err := record(h); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %s and %v", body, err)
	}
}
