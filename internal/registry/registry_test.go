package registry

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can override it
	os.Exit(m.Run())
}

func tempDir(t *testing.T) Dir {
	dir, err := os.MkdirTemp("/tmp", "xr") //nolint:usetesting // t.TempDir is too long for a socket
	expect.OK(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return Dir(dir)
}

// listen holds a name as pi does. Closing the listener leaves a stale socket.
func listen(t *testing.T, d Dir, name string) *net.UnixListener {
	l, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: d.Socket(name)})
	expect.OK(t, err)
	l.SetUnlinkOnClose(false)
	t.Cleanup(func() { l.Close() })
	return l
}

func files(d Dir) []string { return d.stems("") }

func TestStemVectors(t *testing.T) {
	for name, want := range map[string]string{
		"agent-x_1.v2": "agent-x_1.v2", "..": "..", "!~*'()": "!~*'()",
		"a b": "a%20b", "a/b": "a%2Fb", "a%20b": "a%2520b", "a+b@c:d,e=f&g$": "a%2Bb%40c%3Ad%2Ce%3Df%26g%24",
		"é": "%C3%A9", "正文": "%E6%AD%A3%E6%96%87", "🙂": "%F0%9F%99%82",
		strings.Repeat("a", 64): strings.Repeat("a", 64), strings.Repeat("a", 65): "+635361c48bb9eab1",
		strings.Repeat("中", 7): strings.Repeat("%E4%B8%AD", 7), strings.Repeat("中", 8): "+18aabe2e91985756",
	} {
		if got := stem(name); got != want {
			t.Errorf("stem(%q) = %q, want %q", name, got, want)
		}
	}
	for encoded, want := range map[string]string{"a%2fb": "a/b", "a+b": "a+b", "a%zz": "a%zz", "%FF": "%FF", "a%20b%": "a%20b%"} {
		if got := decode(encoded); got != want {
			t.Errorf("decode(%q) = %q, want %q", encoded, got, want)
		}
	}
	if got := Dir("/d").Inbox(strings.Repeat("中", 8)); got != "/d/"+strings.Repeat("%E4%B8%AD", 8)+".inbox.jsonl" {
		t.Errorf("the Inbox's name is hashed: %s", got)
	}
}

func TestEveryNameStaysInTheDirectory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("./%+ 中")))).Draw(t, "name")
		if got := decode(encode(name)); got != name {
			t.Fatalf("came back as %q", got)
		}
		d := Dir("/d")
		for _, path := range []string{d.Socket(name), d.Inbox(name), d.State(name)} {
			if filepath.Dir(path) != "/d" || len(stem(name)) > maxStem {
				t.Fatalf("path %q", path)
			}
		}
	})
}

func TestCheckName(t *testing.T) {
	for _, name := range []string{"", "broker", "admin", "settings", "descriptions", "mesh.config", ".link.box", "web-picker", "unknown", "\xff", strings.Repeat("中", 28)} {
		if CheckName(name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
	expect.OK(t, CheckName(strings.Repeat("中", 26)))
	if a, b := DefaultName("/w/ app "), DefaultName("/"); a != "agent-app" || b != "agent-host" {
		t.Errorf("default names %q and %q", a, b)
	}
}

func TestPeers(t *testing.T) {
	d := tempDir(t)
	long := strings.Repeat("z", 70)
	want := append(strings.Fields("_x -x a A a-b a10 a2 ab b B"), long)
	if err := os.WriteFile(d.join("A"), nil, 0o600); err != nil || exists(d.join("a")) {
		want = slices.DeleteFunc(want, func(s string) bool { return s == "A" || s == "B" }) // file names ignore case here
	}
	for _, name := range want {
		expect.OK(t, os.WriteFile(d.Socket(name), nil, 0o600))
	}
	expect.OK(t, os.WriteFile(d.join(stem(long)+".json"), []byte(`{"pid":"x","xferName":"`+long+`"}`), 0o600))
	expect.OK(t, os.WriteFile(d.join("lone.json"), []byte(`{}`), 0o600))
	peers, err := d.Peers()
	expect.OK(t, err)
	var got []string
	for _, p := range peers {
		got = append(got, p.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPeersAmong(t *testing.T) {
	d := tempDir(t)
	for name, metadata := range map[string]string{
		"asked": `{"pid":1}`, "dead": `{"pid":2147483646}`, "empty": "", "odd": `{"pid":"x"}`,
		"quoting": fmt.Sprintf(`{"cwd":"\"pid\":%d,","pid":1}`, os.Getpid()),
		"other":   fmt.Sprintf("{\r\n  \"pid\": %d\r\n}", os.Getpid()),
	} {
		expect.OK(t, errors.Join(os.WriteFile(d.Socket(name), nil, 0o600), os.WriteFile(d.join(name+".json"), []byte(metadata), 0o600)))
	}
	listing, err := d.List()
	expect.OK(t, err)
	peers, err := listing.PeersAmong([]int{1})
	if err != nil || len(peers) != 5 || slices.ContainsFunc(peers, func(p Peer) bool { return p.Name == "other" }) {
		t.Errorf("got %+v, %v", peers, err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestClaimRace(t *testing.T) {
	d := tempDir(t)
	listen(t, d, "a").Close()
	var winners atomic.Int32
	var racers sync.WaitGroup
	for range 10 {
		racers.Go(func() {
			if c, err := d.Claim(Metadata{Name: "a"}); err == nil {
				winners.Add(1)
				t.Cleanup(c.Release)
			} else if !errors.Is(err, ErrInUse) {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if winners.Load() != 1 || d.Probe("a") != nil || d.Metadata("a").Name != "a" {
		t.Errorf("%d winners; files %q", winners.Load(), files(d))
	}
}

func TestClaimLeavesALiveHolderAlone(t *testing.T) {
	d := tempDir(t)
	listen(t, d, "pi")
	if _, err := d.Claim(Metadata{Name: "pi"}); !errors.Is(err, ErrInUse) || d.Probe("pi") != nil || len(files(d)) != 1 {
		t.Errorf("error %v; files %q", err, files(d))
	}
}

func TestKeep(t *testing.T) {
	d := tempDir(t)
	c, err := d.Claim(Metadata{Name: "a"})
	expect.OK(t, err)
	rebound, lost := make(chan struct{}), make(chan error)
	go func() { lost <- c.Keep(context.Background(), func() { rebound <- struct{}{} }) }()

	removeSocket := func() error { return os.Remove(d.Socket("a")) }
	for _, harm := range []func() error{
		removeSocket,
		func() error { return os.RemoveAll(string(d)) },
		func() error { return os.Rename(string(d), string(tempDir(t))+"/moved") },
		removeSocket,
	} {
		expect.OK(t, harm())
		<-rebound
		if expect.OK(t, d.Probe("a")); d.Metadata("a").Name != "a" {
			t.Fatal("the metadata is gone")
		}
	}
	listen(t, d, "usurper")
	expect.OK(t, os.Rename(d.Socket("usurper"), d.Socket("a")))
	if err := <-lost; !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
	if c.Release(); d.Probe("a") != nil {
		t.Error("Release removed another holder's socket")
	}
}

func TestCollect(t *testing.T) {
	d := tempDir(t)
	listen(t, d, "live")
	listen(t, d, "dead").Close()
	listen(t, d, "link").Close()
	for name, content := range map[string]string{
		"live.json": `{"xferName":"live","pid":2147483646}`, "dead.json": `{"xferName":"dead","kind":"adapterd","pid":1}`, "dead.lock": "",
		"link.json": `{"xferName":"link","via":"ssh"}`, "dead.inbox.jsonl": "mail", "broker.json": `{"pid":2147483646}`,
		"gone.json": `{"xferName":"gone","pid":2147483646}`, "x.json.tmp-2147483646": "", "notes.sock": "a file",
	} {
		expect.OK(t, os.WriteFile(d.join(name), []byte(content), 0o600))
	}
	for _, name := range []string{".tmp-1", ".tmp-1.inbox.jsonl", ".tmp-2"} {
		expect.OK(t, os.WriteFile(d.join(name), nil, 0o600))
		if name != ".tmp-2" {
			expect.OK(t, os.Chtimes(d.join(name), time.Time{}, time.Now().Add(-time.Hour)))
		}
	}
	before := files(d)
	planned, err := d.Collect(true)
	if expect.OK(t, err); !slices.Equal(files(d), before) {
		t.Errorf("a dry run left %q", files(d))
	}
	removed, err := d.Collect(false)
	want := strings.Fields(".tmp-1.inbox.jsonl .tmp-2 broker.json dead.inbox.jsonl link.json link.sock live.json live.sock notes.sock")
	if expect.OK(t, err); !slices.Equal(files(d), want) || !slices.Equal(planned, removed) {
		t.Errorf("left %q; planned %q, removed %q", files(d), planned, removed)
	}
}

func TestClaimOutwaitsTheChildOfAKilledDaemon(t *testing.T) {
	d := tempDir(t)
	inherited := listen(t, d, "a")
	expect.OK(t, os.WriteFile(d.join("a.json"), []byte(`{"xferName":"a","kind":"adapterd","pid":2147483646}`), 0o600))
	go func() { // the child execs once Claim has found its socket alive
		if conn, err := inherited.Accept(); err == nil {
			conn.Close()
		}
		inherited.Close()
	}()
	c, err := d.Claim(Metadata{Name: "a"})
	expect.OK(t, err)
	c.Release()
}

func TestEncodeKeepsOnlyWhatJavaScriptDoes(t *testing.T) {
	const name, want = "aZ9-_.!~*'() +%21/@é", "aZ9-_.!~*'()%20%2B%2521%2F%40%C3%A9"
	if got := encode(name); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestForgetBlocksTheFirstMessageOfAName(t *testing.T) {
	d := tempDir(t)
	expect.OK(t, d.Forget("w", func() error { return nil }, func() error {
		if !durable.IsLocked(d.Inbox("w") + ".d") {
			t.Error("a message could be stored now, and would be deleted")
		}
		return nil
	}))
}
