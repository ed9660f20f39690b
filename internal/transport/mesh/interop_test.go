package mesh_test

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
)

const preflight, noPreflight = true, false

func TestSendBetweenOurNodes(t *testing.T) {
	onBothEngines(t, func(t *testing.T, _ *meshtest.Engine, c *mesh.Client) {
		bob := join(t, c, "bob")
		signed := newMessage("bob", "kind: task\nhi")
		signed.ReplyTo, signed.SignedAt, signed.Signature = "m0", "noon", "abc"
		receipt, err := c.Send(t.Context(), signed, preflight)
		expect.OK(t, err)
		if want := (&handoff.Label{Claimed: "lead", Verification: "unverified", Reason: "unsigned"}); !reflect.DeepEqual(receipt.Label, want) || receipt.Notes != nil || !bob.has(signed) {
			t.Fatalf("receipt %+v, want %+v; arrived intact: %t", receipt, want, bob.has(signed))
		}

		var senders errgroup.Group
		for i := range 50 {
			senders.Go(func() error {
				h := newMessage("bob", fmt.Sprint(i))
				if i == 0 {
					h.Document = strings.Repeat("x", 16<<20)
				}
				if _, err := c.Send(t.Context(), h, preflight); err != nil || !bob.has(h) {
					return errors.Join(fmt.Errorf("number %d did not arrive", i), err)
				}
				return nil
			})
		}
		expect.OK(t, senders.Wait())

		for _, name := range []string{`a/b\c`, "two words+%&", "交接", strings.Repeat("n", 256)} {
			join(t, c, name).receives(t, c, name)
			if p := peerOf(t, c, name); p.Verdict != "Running" || p.Mark() != "●" {
				t.Errorf("listed as %+v", p)
			}
		}
	})
}

func TestSendFailures(t *testing.T) {
	onBothEngines(t, func(t *testing.T, e *meshtest.Engine, c *mesh.Client) {
		bob := &holder{before: func(h mesh.Message) error {
			return map[string]error{
				"full":   &handoff.Refusal{Reason: "the Inbox is full", Temporary: true},
				"long":   &handoff.Refusal{Reason: "the summary is too long"},
				"broken": errors.New("write /private/path: input/output error"),
			}[h.Document]
		}}
		bob.join(t, c, "bob", t.TempDir())

		outcome{text: "the Inbox is full"}.of(t, c, newMessage("bob", "full"), preflight)
		outcome{text: "summary is too long", permanent: true}.of(t, c, newMessage("bob", "long"), preflight)
		outcome{text: "could not store the message; see its log", sent: true}.of(t, c, newMessage("bob", "broken"), preflight)
		outcome{text: "too large", permanent: true}.of(t, c, newMessage("bob", strings.Repeat("x", 17<<20)), preflight)
		outcome{text: "no id", permanent: true}.of(t, c, mesh.Message{To: "bob"}, preflight)
		outcome{text: `"carol" not found`}.of(t, c, newMessage("carol", ""), preflight)
		outcome{text: `"carol" not found`}.of(t, c, newMessage("carol", ""), noPreflight)
		bob.receives(t, c, "bob")

		for text, src := range map[string]mesh.Source{
			"rejected the token": {Engine: e.URL, Token: "wrong"},
			"none was given":     {Engine: e.URL},
			"has no namespace":   {Engine: e.URL, Token: e.Token, Namespace: "elsewhere"},
		} {
			stranger, err := mesh.NewClient(src)
			expect.OK(t, err)
			outcome{text: text}.of(t, stranger, newMessage("bob", ""), preflight)
			joinFails(t, stranger, "carol", t.TempDir(), text)
		}

		bob.Close()
		waitOffline(t, c, "bob")
		outcome{text: "offline (NoRunner)"}.of(t, c, newMessage("bob", ""), preflight)
		e.Kill()
		outcome{text: "no answer from the engine"}.of(t, c, newMessage("bob", ""), preflight)
		outcome{text: "no answer from the engine"}.of(t, clientOf(t, e, ""), newMessage("bob", ""), noPreflight)
	})
}

func TestRivetkitClientToOurNode(t *testing.T) {
	onBothEngines(t, func(t *testing.T, e *meshtest.Engine, c *mesh.Client) {
		bob, js := join(t, c, "bob"), e.StartClient()
		description := "about bob"
		for _, js.Encoding = range []string{"bare", "cbor", "json"} {
			want := newMessage("bob", js.Encoding)
			sent := meshtest.Handoff{"id": want.ID, "from": want.From, "to": want.To, "summary": want.Summary, "document": want.Document, "new": "field"}
			expect.OK(t, js.Send("bob", sent))
			if !bob.has(want) {
				t.Errorf("%s: the Handoff did not arrive intact", js.Encoding)
			}
			sent["to"] = "carol"
			expect.Error(t, js.Send("bob", sent), `xfer.refused: this is "bob"`)

			if got, err := js.Call("bob", "getDescription"); got != description {
				t.Errorf("%s: description %q, %v; want %q", js.Encoding, got, err, description)
			}
			description = "set in " + js.Encoding
			if got, err := js.Call("bob", "setDescription", "  "+description+"\n"); got != description {
				t.Errorf("%s: stored %q, %v; want %q", js.Encoding, got, err, description)
			}
			_, err := js.Call("bob", "dance")
			expect.Error(t, err, "actor.action_not_found")
		}
	})
}

func TestRivetkitNode(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	c, alice := clientOf(t, e, ""), e.StartNode("alice", "default")

	h := newMessage("alice", strings.Repeat("x", 65000))
	h.Signature = "abc"
	receipt, err := c.Send(t.Context(), h, preflight)
	expect.OK(t, err)
	want := meshtest.Handoff{"id": h.ID, "from": h.From, "to": h.To, "summary": h.Summary, "document": h.Document, "signature": "abc"}
	if got := alice.Next(); !maps.Equal(got, want) || receipt.Label != nil || receipt.Notes != nil {
		t.Errorf("got %.40q with receipt %+v", got, receipt)
	}
	outcome{text: "rivetkit Node, which takes 64 KiB", permanent: true}.of(t, c, newMessage("alice", strings.Repeat("x", 64<<10)), preflight)

	actorID := peerOf(t, c, "alice").ActorID
	listedAsBefore := func() error {
		if p := peerOf(t, c, "alice"); p.Description != "rivetkit alice" || p.Pool != "default" || p.ActorID != actorID {
			return fmt.Errorf("listed as %+v", p)
		}
		return nil
	}
	eventually(t, listedAsBefore)
	joinFails(t, c, "alice", t.TempDir(), "already in use")

	// Alone in its pool, a dead Node's actor is adopted, and can be handed back.
	alice.Kill()
	waitOffline(t, c, "alice")
	ours := join(t, c, "alice")
	ours.receives(t, c, "alice")
	ours.Close()
	alice = e.StartNode("alice", "default")
	_, err = c.Send(t.Context(), newMessage("alice", "back"), preflight)
	expect.OK(t, err)
	// rivetkit may have been killed before it marked the first Handoff as taken.
	for alice.Next()["document"] != "back" {
		continue
	}
	eventually(t, listedAsBefore)
}
