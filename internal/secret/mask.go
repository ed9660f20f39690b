package secret

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

const (
	masked = "[secret]"
	// minLength is the length of the shortest value that is masked. A shorter value is unlikely to be a secret, and
	// would match inside ordinary words.
	minLength = 5
	// cutMark is the character that our messages put where they have truncated a text.
	cutMark = "…"
)

// A Mask hides known values in text. The zero Mask hides nothing.
type Mask struct {
	parts []string // longest first
}

// NewMask returns a Mask for values. A program may print a value with its line
// breaks, quotes or backslashes escaped, so the parts between those are masked too.
func NewMask(values ...string) Mask {
	escaped := func(r rune) bool { return unicode.IsControl(r) || strings.ContainsRune(`'"\`, r) }
	parts := slices.Clone(values)
	for _, value := range values {
		parts = append(parts, strings.FieldsFunc(value, escaped)...)
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return len(part) < minLength })
	slices.SortFunc(parts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return Mask{parts: slices.Compact(parts)}
}

// Text returns text with each of m's values replaced by "[secret]". It also replaces the part of a value that
// remains where the text was truncated.
func (m Mask) Text(text string) string {
	for _, part := range m.parts {
		text = strings.ReplaceAll(text, part, masked)
		if !strings.Contains(text, cutMark) {
			continue
		}
		for n := len(part) - 1; n >= minLength; n-- {
			text = strings.ReplaceAll(text, part[:n]+cutMark, masked+cutMark)
			text = strings.ReplaceAll(text, cutMark+part[len(part)-n:], cutMark+masked)
		}
	}
	return text
}

// Error returns an error that wraps err, and has its text masked. Error(nil) is nil.
func (m Mask) Error(err error) error {
	if err == nil {
		return nil
	}
	return &maskedError{text: m.Text(err.Error()), cause: err}
}

type maskedError struct {
	text  string
	cause error
}

func (e *maskedError) Error() string { return e.text }
func (e *maskedError) Unwrap() error { return e.cause }
