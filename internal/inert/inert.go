// Package inert makes untrusted text safe to show on a terminal. Control
// characters, direction overrides and invalid UTF-8 become visible escapes.
package inert

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s as a single line: newlines and tabs are escaped too.
func Line(s string) string {
	return escape(s, "")
}

// Text is like [Line], but keeps newlines and tabs.
func Text(s string) string {
	return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t")
}

// Short is like [Line], and cuts s to at most limit characters.
func Short(s string, limit int) string {
	if runes := []rune(Line(s)); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return Line(s)
}

func escape(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case active(r) && !strings.ContainsRune(keep, r):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// active reports whether a terminal acts on r instead of drawing it.
func active(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// JSON makes a JSON text safe for a terminal. JSON allows some characters unescaped that a terminal would act on,
// and this function rewrites them as \u escapes. The decoded value is unchanged.
func JSON(text []byte) []byte {
	var out []byte
	copied := 0
	for i := 0; i < len(text); {
		if text[i] < 0x7f {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if active(r) {
			out = fmt.Appendf(append(out, text[copied:i]...), `\u%04x`, r)
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return text
	}
	return append(out, text[copied:]...)
}

// Count returns a number and a noun, such as "1 task" or "2 tasks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
