package mesh

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
)

const signed = "verified (signature)"

func TestLabels(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	alice, bob, impostor := newMachine(t, e, "alice"), newMachine(t, e, "bob"), newMachine(t, e, "alice")
	bob.Write(configFile, trusts(alice))
	alice.join()
	bob.join()

	id := alice.send("bob")
	bob.wantLabel(id, signed)
	if r := bob.record(id); r.Sender.Name != "alice" || r.Summary != "Review this" || !strings.HasSuffix(r.Text(), "kind: task\n交接🙂\n") {
		t.Errorf("record: %+v", r)
	}
	bob.wantLabel(impostor.send("bob"), "unverified (unsigned)")
	impostor.run("mesh", "key")
	ownKey := identity.KeyPath(impostor.Dir, "alice")
	bob.wantLabel(impostor.send("bob", "--key", ownKey), "unverified (bad-signature)")
	bob.wantLabel(impostor.send("bob", "--key", ownKey, "--from", "carol"), "unverified (unknown-key)")
	bob.wantLabel(impostor.send("bob", "--from", "unknown"), "unverified (no-claim)")

	// A machine with the key needs no daemon.
	job := newMachine(t, e, "alice")
	bob.wantLabel(job.send("bob", "--key", identity.KeyPath(alice.Dir, "alice")), signed)

	// The daemon signs only for a caller that can prove the name.
	alice.run("detach")
	r := alice.try("", "mesh", "send", "bob", "-", "Hi", "--kind", "task")
	expect.Contains(t, r.Stderr, "sent unsigned")
	bob.wantLabel(strings.TrimSuffix(r.Stdout, " queued\n"), "unverified (unsigned)")

	// Holding the name on the receiver's own machine proves nothing here.
	out := bob.run("up", "--name", "alice", "--", bob.Binary, "mesh", "send", "bob", "-", "Hi", "--kind", "task")
	bob.wantLabel(strings.TrimSuffix(out, " queued\n"), "unverified (bad-signature)")
	bob.Up("alice")
	bob.wantLabel(impostor.send("bob"), "unverified (unsigned)")
}

// sign follows docs/internals/mesh-protocol.md, and shares no code with the product.
func sign(key ed25519.PrivateKey, h meshtest.Handoff, at time.Time) {
	netstrings := func(fields ...string) (out []byte) {
		for _, field := range fields {
			out = fmt.Appendf(out, "%d:%s,", len(field), field)
		}
		return out
	}
	hash := func(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
	h["signed_at"] = at.UTC().Format(time.RFC3339)
	digest := hash(netstrings(h["summary"], "task", h["reply_to"], hash([]byte(h["document"]))))
	message := netstrings("xfer-signature-v1", h["id"], h["from"], h["to"], h["signed_at"], digest)
	h["signature"] = base64.StdEncoding.EncodeToString(ed25519.Sign(key, message))
}

func TestTheDocumentedSignature(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	public, private, err := ed25519.GenerateKey(nil)
	expect.OK(t, err)
	bob := newMachine(t, e, "bob")
	bob.Write(configFile, fmt.Sprintf(`mesh.trust.js = "ed25519:%s"`, base64.StdEncoding.EncodeToString(public)))
	bob.join()
	client := e.StartClient()

	const bad = "unverified (bad-signature)"
	for _, c := range []struct {
		id     string
		age    time.Duration
		change string
		want   string
	}{
		{"fresh", 0, "", signed},
		{"stale", 6 * time.Minute, "", bad},
		{"early", -8 * time.Minute, "", bad},
		{"a", 0, "id", bad},
		{"b", 0, "summary", bad},
		{"c", 0, "document", bad},
		{"d", 0, "reply_to", bad},
	} {
		h := meshtest.Handoff{"id": c.id, "from": "js", "to": "bob", "summary": "交接", "reply_to": "r", "document": "kind: task\nwork"}
		sign(private, h, time.Now().Add(-c.age))
		if c.change != "" {
			h[c.change] += "x"
		}
		expect.OK(t, client.Send("bob", h))
		expect.OK(t, client.Send("bob", h)) // record fails if the replay is stored too
		bob.wantLabel(h["id"], c.want)
	}
}

func TestReplies(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	alice, bob, robot := newMachine(t, e, "alice"), newMachine(t, e, "bob"), newMachine(t, e, "robot")
	alice.Write(configFile, trusts(bob)+strings.TrimPrefix(trusts(robot), "[mesh.trust]"))
	bob.Write(configFile, trusts(alice))
	robot.Write(configFile, `handlers.a = { plugin = "shell", methods = ["signature"], config = { command = "echo beep", reply = true } }`+"\n"+trusts(alice))
	alice.join()
	bob.join()
	robot.join()

	asking := alice.Start(alice.Command("mesh", "send", "bob", "-", "Well?", "--kind", "task", "--wait-reply", "2m"))
	expect.Eventually(t, "the task", func() bool { return len(bob.Pending("bob")) == 1 })
	id := bob.Pending("bob")[0].ID
	bob.send("alice") // not the reply
	bob.run("reply", id, bob.Write("answer.md", "all is well"), "Fine")
	if status := asking.Wait(); status != 0 {
		t.Errorf("--wait-reply: exit status %d", status)
	}
	expect.Contains(t, asking.Output(), "all is well", `"reply_to":"`+id+`"`, `"name":"bob","method":"signature"`)

	answer := alice.run("mesh", "send", "robot", "-", "Status", "--kind", "task", "--wait-reply", "1m")
	expect.Contains(t, answer, "beep", `"summary":"Re: Status"`, `"name":"robot","method":"signature"`)
	if left := alice.Pending("alice"); len(left) != 1 || left[0].ReplyTo != "" {
		t.Errorf("pending: %+v, want only what was no reply", left)
	}
}
