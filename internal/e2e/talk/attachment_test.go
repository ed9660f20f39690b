package talk

import (
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

const png = "\x89PNG\r\n\x1a\n\x00\x00\xff\r\n"

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestACommandGetsFilesAndReturnsFiles(t *testing.T) {
	o := withScript(t, `cp "$XFER_ATTACHMENTS"/* "$XFER_OUT"; echo "$XFER_ATTACHMENTS" >folder`)
	large := noise(12<<20 - len(png) - 3)
	id := o.ask("Copy", "--attach", o.Write("a/x.bin", large), "--attach", o.Write("b/x.bin", png), "--attach", o.Write("empty", ""), "--attach", o.Write(".env", "\xef\xbb\xbf"))
	record := o.Run("wait", id, "--save", "got")
	if expect.Contains(t, record, `{"name":"x-2.bin","size":13}`); len(record) > 2000 {
		t.Errorf("the printed record has %d bytes", len(record))
	}
	if o.Read("got/x.bin") != large || o.Read("got/x-2.bin") != png || o.Read("got/_.env") != "\xef\xbb\xbf" || !durable.Exists(o.Path("got/empty")) {
		t.Error("the files have changed on the way")
	}
	expect.Eventually(t, "the worker's copies to be removed", func() bool { return !durable.Exists(strings.TrimSpace(o.Read("folder"))) })

	o.Run("wait", id, "--save", "got") // The files are the same, so nothing clashes.
	o.Write("mine/x.bin", "mine")
	expect.Contains(t, o.exits(1, "inbox", "show", id, "--name", "dev", "--save", "mine").Stderr, "exists already", "x-2.bin")
	if o.Read("mine/x.bin") != "mine" || o.Read("mine/x-2.bin") != large {
		t.Error("a file was overwritten, or the attachment was not saved beside it")
	}
}

func TestWhatCannotBeAttachedIsRefusedAndNothingIsSent(t *testing.T) {
	o := newOffice(t)
	o.up()
	large, small := o.Write("large", noise(12<<20)), o.Write("small.png", png)
	for want, flags := range map[string][]string{
		"the limit is 12 MiB":       {"--attach", large, "--attach", small},
		"too large together":        {"--attach", large, "--file", o.Write("text", strings.Repeat("x", 2<<20))},
		"the limit is 100":          slices.Repeat([]string{"--attach", small}, 101),
		"no such file":              {"--attach", "missing"},
		"it is a folder":            {"--attach", o.Home},
		"--attach before each file": {"--attach", small, large},
		"with --attach":             {"--file", small},
	} {
		expect.Contains(t, o.exits(1, append([]string{"ask", "dev", "Look"}, flags...)...).Stderr, want)
	}
	want(t, "the mail and the tasks", fmt.Sprint(len(o.Pending("dev")), o.Run("tasks", "--closed", "--json")), "0")

	o.ask("Look", "--key", "k", "--attach", small)
	expect.Contains(t, o.exits(1, "ask", "dev", "Look", "--key", "k", "--attach", o.Write("small.png", "other")).Stderr, "other content")
}

func TestACommandsFilesAreNeverLost(t *testing.T) {
	o := withScript(t, `cd "$XFER_OUT"; . /dev/stdin`)
	run := func(script string) string { return o.ask("Run", "--file", o.Write("job", script+"\n")) }
	o.exits(4, "wait", run("echo red >report; exit 1"), "--save", "got")
	want(t, "the report of a failure", o.Read("got/report"), "red\n")
	for _, script := range []string{"head -c 13000000 /dev/zero >kept", "mkdir kept", "ln -s ~/script kept"} {
		folder := regexp.MustCompile(`are kept in (\S+):`).FindStringSubmatch(o.wait(run(script), 4))
		if folder == nil || !durable.Exists(folder[1]+"/kept") {
			t.Errorf("%s: the failure names no folder with the file: %q", script, folder)
		}
	}
}

func TestAnAgentGetsImagesAsImagesAndTheRestAsPaths(t *testing.T) {
	o := newOffice(t)
	o.up("--config", o.agentConfig("app/dev.toml", ""))
	log := strings.Repeat("a line of the log\n", 300_000)
	id := o.ask(steps("tool Looking; await go"), "--file", o.Write("log", log), "--attach", o.Write("shot", png), "--attach", o.Write("fake.png", "text"))
	o.awaitNote(id, "Looking")
	o.tell(id, steps("recall"), "--attach", o.Write("later/shot", png+"2"))
	o.Write("app/go", "")

	prompts := o.wait(id, 0)
	want(t, "the images", strings.Count(prompts, "(an image/png)"), 2)
	var contents []string
	for _, path := range regexp.MustCompile(`"(/[^"]*)"`).FindAllStringSubmatch(prompts, -1) {
		data, _ := os.ReadFile(path[1])
		contents = append(contents, string(data))
		o.wait(o.ask(steps("ask read "+path[1]+"; say ok"), "--re", id), 0)
		want(t, "its request to read "+path[1], o.Read("app/outcome"), "yes")
		o.wait(o.ask(steps("ask read "+path[1]+"; say ok")), 0)
		want(t, "that of another thread", o.Read("app/outcome"), "no")
	}
	if !slices.Equal(contents, []string{log, png, "text", png + "2"}) || len(prompts) > 10_000 {
		t.Errorf("the prompts are:\n%.10000s", prompts)
	}
}

func TestAWebhookGetsAttachmentsInBase64(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	t.Cleanup(echo.Close)
	o := newOffice(t)
	o.up("--config", o.Write("dev.toml", fmt.Sprintf("[handlers.hook]\nplugin = 'webhook'\nconfig = { url = %q, reply = true }\n", echo.URL)))
	expect.Contains(t, o.wait(o.ask("Look", "--attach", o.Write("shot.png", png)), 0),
		fmt.Sprintf(`"attachments":[{"name":"shot.png","size":13,"base64":%q}]`, base64.StdEncoding.EncodeToString([]byte(png))))
}
