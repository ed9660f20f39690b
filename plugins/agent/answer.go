package agent

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	acp "github.com/coder/acp-go-sdk"
)

// An answer collects the text that the agent writes in a round. The text is a series of messages, each
// of which arrives in chunks. present is the message that is still arriving.
type answer struct {
	// earlier has the messages before the present one, each with a blank line after it.
	earlier strings.Builder
	present []byte
	id      acp.MessageId
	// previous is the message before the present one, if no tool was used between them.
	previous []byte
	// toolUsed is true if the agent has used a tool since the last chunk. The next chunk then begins a
	// new message.
	toolUsed bool
	// chunkStarts are the offsets in present at which its first chunks begin.
	chunkStarts []int
}

// maxChunkStarts bounds the search for a repeated start.
const maxChunkStarts = 10_000

// add appends a chunk, and reports whether the chunk began a new message.
func (a *answer) add(text string, id *acp.MessageId) (begun bool) {
	newID := id != nil && *id != a.id
	if begun = a.toolUsed || newID; begun {
		a.keep(a.dropBroken())
		if a.previous, a.present, a.chunkStarts = a.present, nil, nil; a.toolUsed {
			a.keep(a.previous)
			a.previous = nil
		}
	}
	if a.toolUsed = false; newID {
		a.id = *id
	}
	if len(a.chunkStarts) < maxChunkStarts {
		a.chunkStarts = append(a.chunkStarts, len(a.present))
	}
	a.present = append(a.present, text...)
	return begun
}

func (a *answer) keep(message []byte) {
	if a.earlier.Write(message); len(message) > 0 && !bytes.HasSuffix(message, []byte("\n\n")) {
		a.earlier.WriteString("\n\n")
	}
}

// restart discards the present message. It is called when the agent reports that its model's stream
// broke and the message is starting again.
func (a *answer) restart() {
	if !a.toolUsed {
		a.present, a.chunkStarts = nil, nil
	}
}

// dropBroken returns the previous message, or nil if the present message starts with the whole of it. In
// that case the previous message is a fragment from a broken stream, which the agent restarted without
// telling us.
func (a *answer) dropBroken() []byte {
	if bytes.HasPrefix(a.present, a.previous) {
		return nil
	}
	return a.previous
}

// dropRepeatedStart does the job of dropBroken for an agent that restarts within one message: if the
// present message repeats its own start, the first copy is removed.
func (a *answer) dropRepeatedStart() {
	const shortest = 12 // bytes; a model may well repeat fewer on purpose
	for _, start := range slices.Backward(a.chunkStarts) {
		if start >= shortest && bytes.HasPrefix(a.present[start:], a.present[:start]) && bytes.ContainsFunc(a.present[:start], unicode.IsLetter) {
			a.present, a.chunkStarts = a.present[start:], nil
			return
		}
	}
}

func (a *answer) size() int { return a.earlier.Len() + len(a.previous) + len(a.present) }

// String returns the whole answer.
func (a *answer) String() string {
	var all answer
	all.earlier.WriteString(a.earlier.String())
	all.keep(a.dropBroken())
	if len(a.present) == 0 {
		return strings.TrimSuffix(all.earlier.String(), "\n\n")
	}
	return all.earlier.String() + string(a.present)
}

// needsInput matches the start of a line with which an agent asks a question, as models write it.
var needsInput = regexp.MustCompile(`(?i)^ {0,3}[#*_ ]*NEEDS[ _-]INPUT[*_ ]*:[*_]*`)

// noQuestion matches what a model writes after "NEEDS INPUT:" when it has nothing to ask.
var noQuestion = regexp.MustCompile(`(?i)^[*_( ]*(none|nothing|n/a|no)[*_) ]*($|[.,;–—-][^?]*$)`)

// question returns the question at the end of the last message, or "" if there is none. Any paragraphs
// after the "NEEDS INPUT:" one are part of the question, because models often add a list of choices.
func (a *answer) question() string {
	text, inCode, offset, start := string(a.present), false, 0, -1
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "```") {
			inCode = !inCode
		} else if mark := needsInput.FindString(line); mark != "" && !inCode {
			start = offset + len(mark)
		}
		offset += len(line)
	}
	if start < 0 {
		return ""
	}
	question := strings.Join(strings.Fields(text[start:]), " ")
	if noQuestion.MatchString(question) {
		return ""
	}
	return cmp.Or(question, "The agent needs input")
}
