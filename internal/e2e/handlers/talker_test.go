package handlers

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A talker is a worker that does what the first word of a task's summary says.
type talker struct{ sdk.Config }

func (p *talker) AnswersTasks() bool { return true }

func (p *talker) Configure(c sdk.Config) error {
	if p.Config = c; !c.CheckOnly {
		go p.answerSaved()
	}
	return nil
}

// answerSaved answers the task whose ticket is in the file "ticket", once the file "go" exists.
func (p *talker) answerSaved() {
	for !exists("go") || !exists("ticket") {
		time.Sleep(5 * time.Millisecond)
	}
	ticket, _ := os.ReadFile("ticket")
	reply := sdk.Reply{Document: "at last"}
	first := p.Daemon.Reply(context.Background(), string(ticket), reply, "go")
	second := p.Daemon.Reply(context.Background(), string(ticket), reply, "go")
	note("answered", fmt.Sprint(first, "; ", second, "; ", sdk.IsPermanent(first)))
}

func note(file, text string) {
	if f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		fmt.Fprintln(f, text)
		f.Close()
	}
}

func (p *talker) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	switch verb, rest, _ := strings.Cut(h.Summary, " "); verb {
	case "ask":
		o, err := sdk.Ask(ctx, sdk.Message{To: rest, Summary: "Help", Document: h.Body})
		for _, a := range o.Attachments {
			data, _ := os.ReadFile(a.Path)
			o.Body += a.Name + "=" + string(data)
		}
		return sdk.Result{Reply: &sdk.Reply{Document: fmt.Sprint(o.From, " ", o.Status, ": ", o.Body)}}, err
	case "later":
		return sdk.Result{Disposition: sdk.Later}, os.WriteFile("ticket", []byte(h.Ticket), 0o600)
	case "why":
		note("causes", "began")
		<-ctx.Done()
		note("causes", context.Cause(ctx).Error())
	case "stubborn":
		for {
			note("beats", strconv.Itoa(os.Getpid()))
			time.Sleep(10 * time.Millisecond)
		}
	case "hold":
		for note("holding", ""); !exists("go"); {
			time.Sleep(5 * time.Millisecond)
		}
	}
	return sdk.Result{Reply: &sdk.Reply{Document: strconv.Itoa(os.Getpid())}}, nil
}
