package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	// agentName is the name of the link through which this program runs as the coding agent.
	agentName = "demo-agent"
	// halfDoneFile appears in the home folder when the agent has done half of the second task.
	halfDoneFile = "half-done"
)

func isAgent() bool { return filepath.Base(os.Args[0]) == agentName }

var failedTest = regexp.MustCompile(`FAIL: [\w ,]+`)

// work stands in for the model. It edits the files in the working directory, which is the task's
// checkout, and returns its answer. If ok is false the turn never ends, so the demo can kill the worker.
func work(prompt string) (answer string, ok bool, err error) {
	switch {
	case strings.Contains(prompt, "Add the command line"):
		return "I added main.sh.", true, write("main.sh", `sh greet.sh "$1"; sh bye.sh "$1"`)
	case failedTest.MatchString(prompt):
		return fmt.Sprintf("The check said %q, so I fixed my typo.", failedTest.FindString(prompt)), true, write("greet.sh", `echo "Hello, $1"`)
	case strings.Contains(prompt, "Add the greeting"):
		return "I added greet.sh.", true, errors.Join(write("greet.sh", `echo "Helo, $1"`), writeTest("greet", "Hello, Ada"))
	}
	if _, err := os.Stat("bye.sh"); err == nil {
		return "I found the bye.sh that I wrote before the crash, and added its test.", true, writeTest("bye", "Goodbye, Ada")
	}
	return "", false, errors.Join(write("bye.sh", `echo "Goodbye, $1"`), write(filepath.Join(os.Getenv("HOME"), halfDoneFile), ""))
}

func write(name, line string) error { return os.WriteFile(name, []byte(line+"\n"), 0o644) }

func writeTest(script, want string) error {
	return write(script+"_test.sh", fmt.Sprintf(`got=$(sh %s.sh Ada); [ "$got" = %q ] || { echo "FAIL: got $got"; exit 1; }`, script, want))
}

// serveAgent speaks just enough of the Agent Client Protocol, on stdin and stdout, to answer prompts.
func serveAgent() error {
	for in := json.NewDecoder(os.Stdin); ; {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Prompt []struct{ Text string } }
		}
		if err := in.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		respond := func(result string) { fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, result) }
		switch request.Method {
		case "initialize":
			respond(`{"protocolVersion":1}`)
		case "session/new":
			respond(`{"sessionId":"demo"}`)
		case "session/prompt":
			answer, ok, err := work(fmt.Sprint(request.Params.Prompt))
			if err != nil {
				return err
			}
			if ok {
				say(answer + "\n")
				respond(`{"stopReason":"end_turn"}`)
			}
		}
	}
}

func say(text string) {
	quoted, _ := json.Marshal(text) // A string always encodes.
	fmt.Printf(`{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"demo","update":`+
		`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":%s}}}}`+"\n", quoted)
}
