package hosts

import "strings"

// A word is one word or operator of a shell command line. It is at line[start:end].
type word struct {
	text       string // without its quotes
	start, end int
	operator   bool
}

// shellWords splits a line well enough to find our own command in it. It
// expands nothing.
func shellWords(line string) (words []word) {
	const operators = ";&|()\n"
	for i := 0; i < len(line); {
		w := word{start: i}
		switch c := line[i]; {
		case c == ' ' || c == '\t':
			i++
			continue
		case strings.IndexByte(operators, c) >= 0:
			i += len(line[i:]) - len(strings.TrimLeft(line[i:], string(c)))
			w.text, w.operator = line[w.start:i], true
		default:
			w.text, i = readWord(line, i, " \t"+operators)
		}
		w.end = i
		words = append(words, w)
	}
	return words
}

// readWord returns the word that begins at line[i], and where it ends.
func readWord(line string, i int, stops string) (string, int) {
	var text []byte
	var quote byte
	for ; i < len(line); i++ {
		switch c := line[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case quote != '\'' && c == '\\' && i+1 < len(line):
			i++
			text = append(text, line[i])
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && c == '&' && line[i-1] == '>': // as in 2>&1
			text = append(text, c)
		case quote == 0 && strings.IndexByte(stops, c) >= 0:
			return string(text), i
		default:
			text = append(text, c)
		}
	}
	return string(text), i
}
