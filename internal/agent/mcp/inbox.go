package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

type inboxArgs struct {
	ID     string `json:"id,omitempty" jsonschema:"read this message, taken or not"`
	Seq    int64  `json:"seq,omitempty" jsonschema:"which one, if several share the id"`
	Offset uint   `json:"offset,omitempty" jsonschema:"where to go on, as the last page said"`
}

var errFull = errors.New("the result is full")

func (c call) inbox(_ context.Context, in inboxArgs) (string, error) {
	if in.ID != "" {
		return c.show(in)
	}
	var text string
	fence := newFence()
	_, err := c.mailbox.List(store.Query{}, func(e *store.Entry) error {
		more := text + label(e) + "\n" + fenced(fence, heading(e, func(value string) string { return inert.Short(value, handoff.MaxID) }))
		if text != "" && c.fit(more) != more {
			return errFull
		}
		text = more
		return nil
	})
	if errors.Is(err, errFull) {
		return text + "More are pending. Take these to see them.\n", nil
	}
	if text == "" {
		text = "Nothing is pending.\n"
	}
	return text, err
}

func (c call) show(in inboxArgs) (string, error) {
	found, err := c.mailbox.Find(in.ID)
	if err != nil && !errors.Is(err, mailbox.ErrNoHandoff) {
		return "", errors.New(explain(err))
	}
	i := slices.IndexFunc(found, func(e *store.Entry) bool { return in.Seq == 0 || e.Seq == in.Seq })
	if i < 0 {
		return "", errors.New("no message has that id and seq; call inbox with no arguments to list them")
	}
	body := bodyOf(found[i])
	if in.Offset >= uint(len(body)) || !utf8.RuneStart(body[in.Offset]) {
		return "", errors.New("no page begins at that offset; use 0, or the one that the last page gave")
	}
	return c.page(found[i], int(in.Offset), newFence()), nil
}

// page returns as much of e as fits in one result, starting at offset, with instructions for reading the rest. For
// the first page it also saves e's attachments.
func (c call) page(e *store.Entry, offset int, fence string) string {
	body := bodyOf(e)
	part := c.fit(body[offset:])
	text := label(e) + "\n" + fenced(fence, part)
	if offset == 0 {
		text += c.showAttachments(e, fence)
	}
	if next := offset + len(part); next < len(body) {
		text += fmt.Sprintf("%d bytes remain: call inbox with this message's id, seq %d and offset %d.\n", len(body)-next, e.Seq, next)
	}
	return text
}
