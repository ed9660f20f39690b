package pluginproc

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// The test binary is also the plugin under test, and a daemon to be killed.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "as-plugin":
		sdk.Serve(sdk.HandlerFunc(misbehave))
		fmt.Println("said goodbye")
	case "as-daemon":
		actAsDaemon()
	default:
		goleak.VerifyTestMain(m)
	}
}

// misbehave does what the summary says.
func misbehave(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	var reply string
	switch h.Summary {
	case "exit":
		fmt.Fprint(os.Stderr, "last words")
		os.Exit(3)
	case "panic":
		go panic("in another goroutine")
		time.Sleep(time.Hour)
	case "hang":
		fmt.Println("hanging")
		time.Sleep(time.Hour)
	case "flood":
		for block := strings.Repeat(strings.Repeat("x", 99)+"\n", 1000); ; {
			fmt.Print(block)
		}
	case "flood one line":
		for block := strings.Repeat("x", 100_000); ; {
			fmt.Fprint(os.Stderr, block)
		}
	case "print":
		hclog.FromContext(ctx).Warn("structured\x1b[2J", "n\n", 12345678, "who", "a\u202eb")
		hclog.FromContext(ctx).Debug("too quiet")
		fmt.Println("plain \x1b[2Jstdout")
		fmt.Fprintln(os.Stderr, `{"@message": 1, "@level": [], "@timestamp": 2}`)
		fmt.Fprintln(os.Stderr, "plain stderr")
	case "child", "escaped child":
		child := exec.Command("sleep", "300")
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: h.Summary != "child"}
		if err := child.Start(); err != nil {
			return sdk.Result{}, err
		}
		reply = fmt.Sprint(child.Process.Pid)
	case "env":
		reply = "\n" + strings.Join(os.Environ(), "\n") + "\n"
	case "socket dir":
		reply = socketDir
	case "stdin":
		data, _ := io.ReadAll(os.Stdin)
		reply = fmt.Sprint(len(data))
	}
	return sdk.Result{Reply: &sdk.Reply{Document: reply}}, nil
}

// actAsDaemon starts a plugin, prints what it left about, and waits to be killed.
func actAsDaemon() {
	p, err := Start(context.Background(), Options{Command: []string{os.Args[0], "as-plugin"}, Log: hclog.NewNullLogger()})
	if err != nil {
		panic(err)
	}
	fmt.Println(p.PID())
	for _, what := range []string{"child", "stdin", "socket dir"} {
		result, err := p.Handle(context.Background(), sdk.Handoff{Summary: what}, 0)
		if err != nil {
			panic(err)
		}
		fmt.Println(result.Reply.Document)
	}
	<-p.Done()
}

// socketDir is read early, since the SDK unsets the variables of the protocol.
var socketDir = os.Getenv("PLUGIN_UNIX_SOCKET_DIR")
