// Command checker is a plugin that has another name do each task, and replies only
// with an answer that is valid JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func main() { sdk.Serve(new(checker)) }

type checker struct {
	To string `json:"to"`
}

func (c *checker) Configure(config sdk.Config) error {
	if err := config.Decode(c); err != nil {
		return err
	}
	if c.To == "" {
		return errors.New(`to: missing; write who does the work, as in to = "writer"`)
	}
	return nil
}

func (c *checker) AnswersTasks() bool { return true }

func (c *checker) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	task := sdk.Message{To: c.To, Summary: h.Summary, Document: h.Body}
	for range 3 {
		answer, err := sdk.Ask(ctx, task)
		switch {
		case err != nil:
			return sdk.Result{}, err
		case answer.Status != sdk.Done:
			return failed(answer.From + " did not do it: " + answer.Summary)
		case json.Valid([]byte(answer.Body)):
			return sdk.Result{Reply: &sdk.Reply{Document: answer.Body}}, nil
		}
		// A follow-up continues the conversation, so an agent remembers its last answer.
		task.Re, task.Summary = answer.ID, "That was not valid JSON. Answer again, with only JSON."
	}
	return failed(c.To + " gave no valid JSON in three tries")
}

func failed(why string) (sdk.Result, error) {
	return sdk.Result{Reply: &sdk.Reply{Status: sdk.Failed, Summary: "Not done", Document: why}}, nil
}
