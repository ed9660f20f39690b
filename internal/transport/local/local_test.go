package local

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestAFileStaysUnlessTheReceiverReadIt(t *testing.T) {
	for integrity, kept := range map[string]int{"verified": 0, "": 1} {
		dir := testbed.ShortDir(t)
		t.Setenv("TMPDIR", dir)
		c := &Transport{Dir: registry.Dir(dir)}
		l, err := net.Listen("unix", c.Dir.Socket("b"))
		if err != nil || os.WriteFile(dir+"/b.json", []byte(`{"capabilities":["inline"]}`), 0o600) != nil {
			t.Fatal(err)
		}
		defer l.Close()
		go func() {
			if conn, err := l.Accept(); err == nil {
				defer conn.Close()
				_, _ = bufio.NewReader(conn).ReadString('\n')
				fmt.Fprintf(conn, `{"type":"ack","msg_id":"1","outcome":"delivered","integrity":%q}`+"\n", integrity)
			}
		}()
		receipt, err := c.Send(t.Context(), &handoff.Handoff{ID: "1", To: "b", Document: strings.Repeat("x", wire.MaxFrame)})
		if files, _ := filepath.Glob(dir + "/*.md"); err != nil || len(files) != kept || len(receipt.Notes) != kept {
			t.Errorf("integrity %q: %+v, %v; files %q", integrity, receipt, err, files)
		}
	}
}

// pi stores whatever it is sent, so the link's own repeats must stop short of it.
func TestPiGetsNoRepeatFromALink(t *testing.T) {
	dir := testbed.ShortDir(t)
	t.Setenv("TMPDIR", dir)
	c := &Transport{Dir: registry.Dir(dir)}
	expect.OK(t, os.MkdirAll(c.Dir.Link("box"), 0o700))
	var got []string
	pi := func(f wire.Frame) (transport.Receipt, error) {
		if got = append(got, f.ID); !f.ASCII {
			t.Error("pi can corrupt a character that is not escaped")
		}
		return transport.Receipt{Outcome: handoff.Delivered}, nil
	}
	note := &handoff.Handoff{ID: "note", To: "pi", Document: "text\n"}
	cancel := &handoff.Handoff{ID: "cancel", To: "pi", Document: "kind: notification\n<!-- xfer:task id=cancel status=cancelled -->\n"}
	for _, h := range []*handoff.Handoff{note, note, cancel, note, cancel} {
		_, err := c.toPi(h, wire.LinkWord{Name: "box"}, pi)
		expect.OK(t, err)
	}
	if !slices.Equal(got, []string{"note", "cancel"}) {
		t.Errorf("pi got %q", got)
	}
}
