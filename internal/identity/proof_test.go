package identity

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestSentLog(t *testing.T) {
	var log SentLog
	now := time.Now()
	log.Add("id", "bob", "digest", now)
	for what, confirmed := range map[string]bool{
		"another receiver": log.Confirm("id", "eve", "digest", now),
		"another id":       log.Confirm("idb", "ob", "digest", now),
		"other content":    log.Confirm("id", "bob", "other", now),
		"too late":         log.Confirm("id", "bob", "digest", now.Add(sentLifetime+1)),
	} {
		if confirmed {
			t.Errorf("%s is confirmed", what)
		}
	}
	if !log.Confirm("id", "bob", "digest", now) || log.Confirm("id", "bob", "digest", now) {
		t.Error("an entry must confirm exactly once")
	}
	for i := range 3 * sentCapacity {
		log.Add(strconv.Itoa(i), "bob", "digest", now)
	}
	if len(log.expires) > sentCapacity || len(log.order) > sentCapacity || !log.Confirm(strconv.Itoa(3*sentCapacity-1), "bob", "digest", now) {
		t.Errorf("the log holds %d entries, or not the latest", len(log.expires))
	}
}

func TestSignatures(t *testing.T) {
	dir := registry.Dir(t.TempDir())
	key, err := KeyFor(dir, "alice")
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := KeyFor(dir, "alice"); again.Public() != key.Public() {
		t.Fatal("the key changed")
	}
	if info, _ := os.Stat(KeyPath(dir, "alice")); info.Mode().Perm() != 0o600 {
		t.Errorf("the key has mode %v", info.Mode())
	}
	var pinned PublicKey
	if err := pinned.UnmarshalText([]byte(key.Public().String() + "\r\n")); err != nil {
		t.Fatal(err)
	}
	var v Verifier
	v.Pin(map[string]PublicKey{"alice": pinned, "carol": pinned})

	now := time.Now()
	h := handoff.Handoff{ID: "1", From: "alice", To: "bob", Kind: handoff.Task, ReplyTo: "0", Summary: "s", Document: "d"}
	s := key.Sign(h.ID, h.From, h.To, h.Digest(), now)
	for what, change := range map[string]func(*handoff.Handoff, *Signature){
		"id":       func(h *handoff.Handoff, _ *Signature) { h.ID += "x" },
		"from":     func(h *handoff.Handoff, _ *Signature) { h.From = "carol" },
		"to":       func(h *handoff.Handoff, _ *Signature) { h.To += "x" },
		"reply_to": func(h *handoff.Handoff, _ *Signature) { h.ReplyTo = "" },
		"summary":  func(h *handoff.Handoff, _ *Signature) { h.Summary += "x" },
		"document": func(h *handoff.Handoff, _ *Signature) { h.Document += "x" },
		"time":     func(_ *handoff.Handoff, s *Signature) { s.At = now.Add(time.Second).Format(time.RFC3339) },
		"spelling": func(_ *handoff.Handoff, s *Signature) { s.Value += "\n" },
	} {
		h, s := h, s
		if change(&h, &s); v.Check(&h, s, now) != Failed {
			t.Errorf("a change of %s goes unnoticed", what)
		}
	}
	if v.Check(&h, s, now.Add(signatureWindow+time.Second)) != Failed || v.Check(&h, s, now.Add(-signatureWindow-time.Second)) != Failed {
		t.Error("a signature verifies outside its window")
	}
	if v.Check(&h, Signature{}, now) != NotTried || v.Check(&handoff.Handoff{From: "dave"}, s, now) != Inconclusive {
		t.Error("wrong result with no signature or no key")
	}
	if v.Check(&h, s, now) != Passed {
		t.Error("a good signature fails")
	}
	if v.Spend(s, now); v.Check(&h, s, now) != Failed {
		t.Error("a replay verifies")
	}
}

func TestAttachmentDoesNotPassToAnotherProcess(t *testing.T) {
	gate := &Gate{Dir: registry.Dir(t.TempDir()), Name: "a"}
	if err := gate.Attach(pinned(os.Getpid(), 0), os.Getpid()); err != nil {
		t.Fatal(err)
	}
	a, ok := Attached(gate.Dir, "a")
	if !ok {
		t.Fatal("not attached")
	}
	reused, rebooted := a, a
	reused.Start--
	rebooted.Boot = "an earlier boot"
	for _, stale := range []Attachment{reused, rebooted} {
		data, _ := wire.Encode(stale)
		if err := gate.Dir.WriteState("a", attachmentFile, data); err != nil {
			t.Fatal(err)
		}
		if _, ok := Attached(gate.Dir, "a"); ok {
			t.Errorf("%+v still counts", stale)
		}
	}
}

func TestAPidProvesNothingOnceItsProcessIsGone(t *testing.T) {
	dir, self := registry.Dir(t.TempDir()), pinned(os.Getpid(), 0)
	earlier := *self
	earlier.start-- // a dead listener, whose pid is ours now
	for holder, want := range map[*Peer]Relation{self: Self, &earlier: Unrelated, nil: Unrelated} {
		if got, err := relate(dir, self, holder); got != want || err != nil {
			t.Errorf("to the holder %+v: got %v, %v", holder, got, err)
		}
	}

	// The command's name is the process's own text, and must not shift the fields.
	sleep, _ := exec.LookPath("sleep")
	link := t.TempDir() + "/a) R 1 (b"
	if err := os.Symlink(sleep, link); err != nil {
		t.Fatal(err)
	}
	child := exec.Command(link, "600")
	child.Args[0] = "sleep"
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	peer := pinned(child.Process.Pid, 0)
	if got, _ := relate(dir, peer, self); got != Descends {
		t.Errorf("a child: got %v; lineage %+v", got, lineageOf(child.Process.Pid))
	}
	_ = child.Process.Kill()
	if err := child.Wait(); !strings.Contains(err.Error(), "killed") || peer.alive() {
		t.Errorf("a dead child is alive (%v)", err)
	}
}

func TestOnlyTheLiveHolderIsVerified(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "xi") //nolint:usetesting // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	holder, err := net.Listen("unix", registry.Dir(dir).Socket("a"))
	if err != nil {
		t.Fatal(err)
	}
	gather := func(pid int, claim, via string) string {
		evidence, err := Gather(registry.Dir(dir), pinned(pid, 0), &handoff.Handoff{From: claim}, via)
		if err != nil {
			t.Fatal(err)
		}
		return Decide(evidence).String()
	}
	got := []string{gather(os.Getpid(), "a", ""), gather(os.Getppid(), "a", ""), gather(os.Getpid(), "b", ""), gather(os.Getpid(), "a", wire.ViaSSH)}
	holder.Close()
	got = append(got, gather(os.Getpid(), "a", ""))
	const want = "verified (process), unverified (not-holder), unverified (no-such-peer), unverified (relayed), unverified (no-such-peer)"
	if strings.Join(got, ", ") != want {
		t.Errorf("got %q", got)
	}
}
