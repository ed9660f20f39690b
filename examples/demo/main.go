// Command demo takes a small repository from a plan to landed commits. On the way, one
// task fails its check and the worker is killed. It needs git, and no model or key.
//
//	go run ./examples/demo
//
// Everything is real except the coding agent, which follows the script in agent.go. The demo
// works in a temporary home folder, and deletes it at the end.
package main

import (
	"errors"
	"fmt"
	"log"
)

const startWorker = `xfer up dev --agent demo-agent --git . --check "sh test.sh" --jobs 2`

func main() {
	log.SetFlags(0)
	run := runDemo
	if isAgent() {
		run = serveAgent
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func runDemo() error {
	t, err := newTerminal()
	if err != nil {
		return err
	}
	worker := t.start(startWorker)
	t.run(`a=$(xfer ask dev "Add the greeting" -q)`)
	t.run(`b=$(xfer ask dev "Add the farewell" -q)`)
	t.run(`c=$(xfer ask dev "Add the command line" --after $a,$b -q)`)
	t.run(`xfer wait $a --raw`)

	t.awaitFile(halfDoneFile)
	fmt.Println("$ kill -9 %1    # the worker is in the middle of the second task")
	t.kill(worker)
	t.start(startWorker)
	t.run(`xfer wait $b --raw`)

	t.run(`xfer land $c --check "sh test.sh" --wait 1m`)
	t.run(`sh main.sh Ada`)
	return errors.Join(t.err, t.close())
}
