package handlers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A talker is a worker that does what the first word of a task's summary says.
// With a Judge it is a guard instead, which asks that name about everything, or the owner if the Judge is "owner".
type talker struct {
	sdk.Config `json:"-"`
	Judge      string `json:"judge"`
}

func (p *talker) AnswersTasks() bool       { return p.Judge == "" }
func (p *talker) Rounds() []sdk.UpdateKind { return []sdk.UpdateKind{sdk.Correction, sdk.Answer} }

func (p *talker) Configure(c sdk.Config) error {
	if p.Config = c; !c.CheckOnly {
		go p.answerSaved()
	}
	return c.Decode(p)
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
	if p.Judge == "owner" {
		_, err := sdk.Approve(ctx, h.Summary)
		return sdk.Result{}, err
	} else if p.Judge != "" {
		o, err := sdk.Ask(ctx, sdk.Message{To: p.Judge, Summary: "Judge this", Document: h.Summary + "\n", Key: "verdict"})
		if o.Status != sdk.Done {
			return sdk.Result{Reply: &sdk.Reply{Status: sdk.Declined}}, err
		}
		return sdk.Result{}, err
	}
	switch verb, rest, _ := strings.Cut(h.Summary, " "); verb {
	case "ask":
		o, err := sdk.Ask(ctx, sdk.Message{To: rest, Summary: "Help", Document: h.Body})
		for _, a := range o.Attachments {
			data, _ := os.ReadFile(a.Path)
			o.Body += a.Name + "=" + string(data)
		}
		return sdk.Result{Reply: &sdk.Reply{Document: fmt.Sprint(o.From, " ", o.Status, ": ", o.Body)}}, err
	case "converse": // It answers a question, asks a second task, and then fails once.
		var said string
		m := sdk.Message{To: rest, Summary: "colour"}
		for _, next := range []string{"blue", "pid", ""} {
			o, err := sdk.Ask(ctx, m)
			if err != nil {
				return sdk.Result{}, err
			}
			said += fmt.Sprint(o.ID == m.Re, " ", o.Status, " ", o.Summary, "; ")
			m.Re, m.Summary = o.ID, next
		}
		if note("said", said); h.Attempt == 1 {
			return sdk.Result{}, errors.New("stumbled")
		}
	case "colour":
		if h.Round == 1 {
			return sdk.Result{Reply: &sdk.Reply{Status: sdk.NeedsInput, Summary: "Which?"}}, nil
		}
		return sdk.Result{Reply: &sdk.Reply{Summary: "It is " + h.Updates[0].Summary}}, nil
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
