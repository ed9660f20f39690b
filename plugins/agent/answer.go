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

// An answer is what the agent says in a round. It is a series of messages, each of which
// arrives in chunks.
type answer struct {
	// earlier has the messages before the present one, each with a blank line after it.
	earlier strings.Builder
	present []byte
	id      acp.MessageId
	// previous is the message before the present one, if no tool was used between them.
	previous []byte
	// toolUsed says that the next chunk begins a new message.
	toolUsed bool
	// chunkStarts are the offsets in present at which its first chunks begin.
	chunkStarts []int
}

// maxChunkStarts bounds the search for a repeated start.
const maxChunkStarts = 10_000

// add appends a chunk, and reports whether that has begun a new message.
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

// restart drops the present message, because the agent says that its stream broke and it is beginning again.
func (a *answer) restart() {
	if !a.toolUsed {
		a.present, a.chunkStarts = nil, nil
	}
}

// dropBroken returns the previous message, unless the present one begins with all of it. That is
// what a broken stream leaves, of an agent that does not say when it begins again.
func (a *answer) dropBroken() []byte {
	if bytes.HasPrefix(a.present, a.previous) {
		return nil
	}
	return a.previous
}

// dropRepeatedStart is like dropBroken, for an agent that begins again within one message.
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

// noQuestion matches what a model writes there when it has nothing to ask.
var noQuestion = regexp.MustCompile(`(?i)^[*_( ]*(none|nothing|n/a|no)[*_) ]*($|[.,;–—-][^?]*$)`)

// question returns the question with which the last message ends, or "". The paragraphs
// after the marked one belong to it, since models like to add a list of choices.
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
