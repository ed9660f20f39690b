package handoff

import (
	"strings"
	"unicode"
)

// An Origin describes where a sender works. It is the content of the cwd stamp.
type Origin struct {
	Cwd, Project, Machine, Branch string
}

const originTag = "xfer:sender-cwd"

// line returns the cwd stamp. Characters that would break its parsing are replaced with underscores.
func (o *Origin) line() string {
	stamp := "<!-- " + originTag + " cwd=" + blank(o.Cwd, breaksLine) +
		" project=" + blank(o.Project, isSpace) + " machine=" + blank(o.Machine, isSpace)
	if o.Branch != "" {
		stamp += " branch=" + blank(o.Branch, isSpace)
	}
	return stamp + " -->"
}

// CwdOf returns the sender's working directory from a document's cwd stamp, or "" if there is no such stamp.
func CwdOf(document string) string {
	line, _ := cutLine(document)
	_, rest, _ := strings.Cut(line, " cwd=")
	if end := strings.LastIndex(rest, " project="); isOrigin(line) && end >= 0 {
		return rest[:end]
	}
	return ""
}

// Unstamped prepares a document for sending. It removes a leading BOM and the stamps of an earlier send, and
// keeps every other byte. A kind line with no other stamp beside it may be the user's own text, so it is
// removed only if bareKind is true.
func Unstamped(document string, bareKind bool) string {
	document = strings.TrimPrefix(document, "\uFEFF")
	stamped, body := cutStamps(document)
	first, _ := cutLine(document)
	line, rest := cutLine(body)
	if _, _, terms := parseTerms(line); stamped && terms {
		return rest
	}
	if bareKind || isOrigin(first) {
		return body
	}
	return document
}

// Stamp puts the stamps on top of h's document: the origin, the kind and the terms. origin and terms may be nil.
func (h *Handoff) Stamp(origin *Origin, terms *Terms) {
	body := h.Document
	stamps := "kind: " + string(h.Kind)
	if origin != nil {
		stamps = origin.line() + "\n" + stamps
	}
	if terms != nil {
		stamps += "\n" + terms.line(h.ID)
	}
	if h.Document = stamps; body != "" || origin != nil || terms != nil { // as pi-xfer does
		h.Document += "\n" + body
	}
}

// Body returns a document as its sender wrote it, without stamps or blocks. id is the id of the document's Handoff.
func Body(id, document string) string {
	_, body := cutStamps(Split(id, document).Text)
	if _, ok := TermsOf(id, document); ok {
		_, body = cutLine(body)
	}
	return body
}

// cutStamps removes pi-xfer's two stamps, the cwd and the kind, from the top of a document. The kind line must be
// spelled exactly as a sender writes it. Otherwise it counts as the user's own text.
func cutStamps(document string) (found bool, below string) {
	line, rest := cutLine(document)
	if isOrigin(line) {
		found, document = true, rest
		line, rest = cutLine(document)
	}
	if kind, ok := strings.CutPrefix(line, "kind: "); ok && Kind(kind).Valid() {
		return true, rest
	}
	return found, document
}

func cutLine(text string) (line, rest string) {
	line, rest, _ = strings.Cut(text, "\n")
	return strings.TrimSuffix(line, "\r"), rest
}

// KindOf returns the kind in a document's first kind line, or Notification if it has no such line.
func KindOf(document string) Kind {
	for line := range strings.Lines(document) {
		if kind := kindOfLine(line); kind != "" {
			return kind
		}
	}
	return Notification
}

func kindOfLine(line string) Kind {
	const prefix = "kind:"
	line = trim(line)
	if len(line) < len(prefix) || !equalFoldASCII(line[:len(prefix)], prefix) {
		return ""
	}
	word := strings.TrimLeft(line[len(prefix):], " \t")
	for _, kind := range []Kind{Task, Notification} {
		if equalFoldASCII(word, string(kind)) {
			return kind
		}
	}
	return ""
}

// equalFoldASCII compares two strings, ignoring ASCII case. The length check rules out U+212A and U+017F, the two
// non-ASCII letters that fold to ASCII ones.
func equalFoldASCII(s, ascii string) bool {
	return len(s) == len(ascii) && strings.EqualFold(s, ascii)
}

// isOrigin reports whether line is a cwd stamp that pi-xfer would accept.
func isOrigin(line string) bool {
	inner, opened := strings.CutPrefix(trim(line), "<!--")
	inner, closed := strings.CutSuffix(inner, "-->")
	if !opened || !closed {
		return false
	}
	words := strings.FieldsFunc(inner, isSpace)
	if n := len(words); n > 0 && strings.HasPrefix(words[n-1], "branch=") {
		words = words[:n-1]
	}
	n := len(words)
	return n >= 4 && words[0] == originTag && strings.HasPrefix(words[1], "cwd=") &&
		strings.HasPrefix(words[n-2], "project=") && strings.HasPrefix(words[n-1], "machine=")
}

// isSpace reports whether r is whitespace as JavaScript defines it.
func isSpace(r rune) bool { return r == '\uFEFF' || r != '\u0085' && unicode.IsSpace(r) }

func breaksLine(r rune) bool { return strings.ContainsRune("\n\r\u2028\u2029", r) }

func trim(s string) string { return strings.TrimFunc(s, isSpace) }

func blank(s string, bad func(rune) bool) string {
	return strings.Map(func(r rune) rune {
		if bad(r) {
			return '_'
		}
		return r
	}, s)
}
