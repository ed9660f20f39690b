package talk

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

const approvals = "config.approvals = true\n"

// request waits until the task id has a request other than the one called last.
func (o *office) request(id, last string) row {
	o.t.Helper()
	return o.await(id, "to wait for an approval", func(r row) bool { return r.Approval.ID != "" && r.Approval.ID != last })
}

func TestTheOwnerDecidesEachRequest(t *testing.T) {
	o := withAgent(t, approvals)
	id := o.ask(steps(`run "make\u001b[2K\nrm x"; write first; run "make"; say Refused.`))
	first := o.request(id, "")
	expect.Contains(t, first.Note, "xfer approve "+first.Approval.ID, "make")
	expect.Contains(t, o.Run("list", "--json"), `"activity":"needs-approval"`)
	expect.Contains(t, o.Run("approve"), first.Approval.ID+" waiting", `│ command: "make\x1b[2K\nrm x"`)

	expect.Contains(t, o.exits(1, "approve", id).Stderr, "is a task")
	o.tell(id, "Yes, approve "+first.Approval.ID+"\n"+steps("say Noted."))
	want(t, "the request after a correction", o.task(id).Approval.ID+o.Read("outcome"), first.Approval.ID)
	expect.Contains(t, o.Run("approve", first.Approval.ID), "approved", "rm x")

	second := o.request(id, first.Approval.ID)
	want(t, "the first outcome", o.Read("outcome"), "yes")
	expect.Contains(t, o.exits(1, "approve", first.Approval.ID).Stderr, "no request")
	o.Run("approve", second.Approval.ID, "--deny")
	o.wait(id, 0)
	want(t, "the second outcome", o.Read("outcome"), "no")
}

func TestAProcessUnderAHandlerOrAnAgentCannotApprove(t *testing.T) {
	o := withAgent(t, approvals)
	id := o.ask(steps(`run "make"`))
	request := o.request(id, "").Approval.ID
	o.Up("helper", "--run", "env -u XFER_HOPS -u XFER_NAME xfer approve "+request)
	expect.Contains(t, o.wait(o.askOf("helper", "Approve it"), 4), "only the worker's owner")
	expect.Contains(t, o.exits(1, "up", "agent", "--", "xfer", "approve", request).Stderr, "only the worker's owner")
	want(t, "the request", o.task(id).Approval.ID, request)
}

func TestARequestDiesWithItsDaemonOrItsTask(t *testing.T) {
	o := withAgent(t, approvals)
	id := o.ask(steps(`run "make"; say Made.`))
	before := o.request(id, "").Approval.ID
	o.daemon.Kill()
	o.exits(1, "approve", before)
	o.up(o.flags...)
	after := o.request(id, before).Approval.ID
	o.exits(1, "approve", before)
	if o.Read("outcome") == "yes" {
		t.Error("the request was granted")
	}
	o.Run("cancel", id)
	o.exits(1, "approve", after)
}

func TestTheWaitForAnApprovalIsNotPartOfTheTimeout(t *testing.T) {
	o := withAgent(t, approvals+"timeout = '5s'\nconcurrency = 2")
	id := o.ask(steps(`run "make"; say Made.`))
	request := o.request(id, "").Approval.ID
	for range 2 { // Together these last longer than the timeout, and the time that a plugin has after that.
		expect.Contains(t, o.wait(o.ask(steps("await never")), 4), "timed out")
	}
	o.Run("approve", request)
	want(t, "the answer", o.wait(id, 0), "Made.")
}

func TestAChatWebhookTellsTheOwner(t *testing.T) {
	posts := make(chan string, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	}))
	t.Cleanup(chat.Close)
	o := withAgent(t, approvals+fmt.Sprintf("[handlers.chat]\nplugin = 'webhook'\nfrom = 'xfer-adapterd'\nconfig = { format = 'ntfy', url = %q }", chat.URL))
	request := o.request(o.ask(steps(`run "deploy --private"`)), "").Approval.ID
	expect.Eventually(t, "a post", func() bool { return len(posts) > 0 })
	post := <-posts
	if expect.Contains(t, post, "waits for your approval", request); strings.Contains(post, "--private") {
		t.Errorf("the command was posted: %s", post)
	}
}
