// Package pixfer tests what pi-xfer's peers and scripts rely on.
package pixfer

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// farSession stands for a pi session behind an SSH Link. As pi does, it decodes
// each read by itself. Its second argument, if any, replaces its verdict.
const farSession = `
const [socket, verdict] = process.argv.slice(1)
require("net").createServer(conn => {
	let text = ""
	conn.on("error", () => {}).on("data", chunk => {
		if (!(text += chunk.toString()).endsWith("\n")) return
		const frame = JSON.parse(text), sum = require("crypto").createHash("sha256").update(frame.document).digest("hex")
		const integrity = verdict ?? (sum == frame.docSha256 ? "verified" : "mismatch")
		conn.write(JSON.stringify({type: "ack", msg_id: frame.msg_id, outcome: "delivered", integrity}) + "\n")
	})
}).listen(socket, () => console.log("listening"))`

func TestDocumentsOverAnSSHLink(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	send := func(name, document string, verdict ...string) testbed.Result {
		b.Write(".pi/xfer/"+name+".json", fmt.Sprintf(`{"xferName":%q,"via":"ssh"}`, name))
		b.Start(b.Program(testbed.Need(t, "node"), append([]string{"-e", farSession, b.Dir.Socket(name)}, verdict...)...)).Await("listening")
		return b.Try(document, "send", name, "-", "Hi", "--kind", "task")
	}
	if r := send("whole", strings.Repeat("中🙂", 50_000)); r.Status != 0 || r.Stderr != "" {
		t.Errorf("a long text outside ASCII: %+v", r)
	}
	expect.Contains(t, send("full", strings.Repeat("中", wire.MaxFrame/6)).Stderr, "too large", "not-delivered")
	expect.Contains(t, send("damaged", "text", "mismatch").Stderr, "was damaged")
	expect.Contains(t, send("silent", "text", "").Stderr, "did not confirm the document")
}

func TestARecordNamesNoFileThatIsGone(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("w")
	document := strings.Repeat("x", wire.MaxFrame+1)
	b.Run("send", "w", b.Write("large.md", document), "Hi", "--kind", "task")
	_, err := b.Call("w", wire.Frame{Type: wire.TypeNotify, ID: "own", File: b.Path("large.md")})
	expect.OK(t, err)
	if got := b.Pending("w"); got[0].File != "" || got[0].Body() != document || got[1].File != b.Path("large.md") {
		t.Errorf("the files are %q and %q", got[0].File, got[1].File)
	}
}

func TestAHookGetsNamesWhole(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("w", "--on-handoff", `echo "[$XFER_HANDOFF_FROM] [$XFER_HANDOFF_CLAIM]" >>names`)
	b.Run("tell", "w", "Hi", "--name", "正文 app")
	for i, claim := range []string{"far away", "a\x00b"} {
		_, err := b.Call("w", testbed.Notify(fmt.Sprint(i), claim, "text"))
		expect.OK(t, err)
	}
	expect.Eventually(t, "three hooks", func() bool { return strings.Count(b.Read("names"), "\n") == 3 })
	expect.Contains(t, b.Read("names"), "[正文 app] [正文 app]\n", "[] [far away]\n", "[] []\n")
}

func TestOnceWaitsForAHooksBackgroundWork(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	daemon := b.Up("w", "--once", "--on-handoff", `(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; sleep 0.3; cp "$XFER_HANDOFF_FILE" out) &`)
	b.Try("the work", "send", "w", "-", "Hi", "--kind", "task")
	if status := daemon.Wait(); status != 0 || !strings.HasSuffix(b.Read("out"), "the work") {
		t.Errorf("exit status %d, and the copy is %q", status, b.Read("out"))
	}

	daemon = b.Up("stuck", "--once", "--on-handoff", `sleep 600 & echo $! >pid`)
	b.Run("send", "stuck", "-", "Hi", "--kind", "task")
	pid := expect.ReadPID(t, b.Path("pid"))
	daemon.Kill()
	expect.WaitGone(t, pid)
}

func TestPeersInPisDirectoryAreNamed(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("pi")
	expect.OK(t, os.Mkdir(b.Path("other"), 0o700))
	const hint = `where these are running: "pi"`
	if out := b.Try("", "doctor").Stdout; strings.Contains(out, hint) {
		t.Errorf("in the default directory:\n%s", out)
	}
	b.Env = append(b.Env, "XFER_DIR="+b.Path("other"))
	expect.Contains(t, b.Try("", "doctor").Stdout, hint, "unset XFER_DIR")
	said := b.Try("", "send", "pi", "-", "Hi", "--kind", "task").Stderr
	if expect.Contains(t, said, hint); !strings.HasSuffix(said, "not-delivered\n") {
		t.Errorf("the outcome is not the last word of:\n%s", said)
	}
	expect.Contains(t, b.Try("", "ask", "pi", "Hi").Stderr, hint)
}
