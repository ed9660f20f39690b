// Package argv turns a configured command into an argument vector, without using a shell. It rejects a
// command line that relies on shell syntax, such as a pipe or $VAR, because that line would not do what
// it appears to do. Start reading at [Command].
package argv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/shlex"
)

// A Command is a program and its arguments. In JSON and TOML it is written either as a command line,
// which [split] parses, or as an array of strings, which is used unchanged.
type Command []string

var (
	errEmpty = errors.New("the command is empty; name a program to run")
	errType  = errors.New(`must be a command line or an array of strings, such as "./run.sh -v" or ["./run.sh", "-v"]`)
)

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Command) UnmarshalJSON(data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	return c.UnmarshalTOML(value)
}

// UnmarshalTOML implements the Unmarshaler of BurntSushi/toml.
func (c *Command) UnmarshalTOML(value any) (err error) {
	switch value := value.(type) {
	case string:
		*c, err = split(value)
		return err
	case []any:
		words := make([]string, len(value))
		for i, element := range value {
			word, ok := element.(string)
			if !ok {
				return fmt.Errorf("element %d is not a string; put it in quotes", i+1)
			}
			words[i] = word
		}
		*c = words
		return checkWords(words)
	}
	return errType
}

// Parse reads a command line that was given as a flag or a git setting.
func Parse(line string) (Command, error) {
	words, err := split(line)
	if needs, ok := errors.AsType[needsShell](err); ok {
		err = fmt.Errorf("%c needs a shell, and the command runs without one; write it as: %s", needs.character, doubleQuote("sh -c "+Join(line)))
	}
	return words, err
}

// doubleQuote quotes text for a shell, in the form that is easiest to read around single quotes.
func doubleQuote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(text) + `"`
}

// Set parses line into c. With Type and String, it lets a Command be the value of a command-line flag.
func (c *Command) Set(line string) (err error) {
	*c, err = Parse(line)
	return err
}

// Type returns the name of the flag's value type, for help text.
func (c *Command) Type() string { return "command" }

// String returns a line that [Parse] reads as c.
func (c Command) String() string { return Join(c...) }

// needsShell is the error for a character that only a shell would act on.
type needsShell struct {
	character byte
	expands   bool
}

func (e needsShell) Error() string {
	if e.expands {
		return fmt.Sprintf(`%c needs a shell to expand it, and the command runs without one; write ["sh", "-c", "…"], or put it in single quotes if it is plain text`, e.character)
	}
	return fmt.Sprintf(`%c needs a shell, and the command runs without one; write ["sh", "-c", "…"], or put it in quotes if it is plain text`, e.character)
}

// Resolve returns c with its program made absolute, if the program is a relative path that contains a
// slash. Such a path is taken relative to dir. A bare name is left unchanged, to be looked up on PATH.
func (c Command) Resolve(dir string) Command {
	if len(c) == 0 || filepath.IsAbs(c[0]) || !strings.Contains(c[0], "/") {
		return c
	}
	// Join alone would turn "./run" in "." into the bare name "run".
	program, err := filepath.Abs(filepath.Join(dir, c[0]))
	if err != nil {
		return c
	}
	return append(Command{program}, c[1:]...)
}

// Locate returns the file that running c would execute, by calling [Command.Resolve] and then
// [Command.Find]. It searches the last PATH in env, which is a list of KEY=value pairs. If env has no
// PATH, it searches this process's PATH.
func (c Command) Locate(dir string, env []string) (string, error) {
	return c.Resolve(dir).Find(Getenv(append(os.Environ(), env...), "PATH"))
}

// Find returns the file that running c would execute. It looks for a bare name in path, which has the
// format of PATH. Relative entries in path are ignored.
func (c Command) Find(path string) (string, error) {
	if err := checkWords(c); err != nil {
		return "", err
	}
	program := c[0]
	var problem string
	if strings.Contains(program, "/") {
		_, err := exec.LookPath(program)
		switch {
		case err == nil:
			return program, nil
		case errors.Is(err, fs.ErrPermission):
			return "", fmt.Errorf("%q is not executable; run chmod +x on it", program)
		case !errors.Is(err, fs.ErrNotExist):
			return "", err
		}
		problem = "does not exist; check the path, or build the program"
	} else {
		for _, dir := range filepath.SplitList(path) {
			if found, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(dir) {
				return found, nil
			}
		}
		problem = "is not on PATH; give its path, as in ./NAME"
	}
	if strings.ContainsAny(program, "~$=") {
		problem += " (there is no shell, so ~, $VAR and VAR=value are plain text)"
	}
	return "", fmt.Errorf("%q %s", program, problem)
}

// split splits a command line into words at white space, honouring quotes and
// backslashes as a shell does. Nothing is expanded.
func split(line string) ([]string, error) {
	if !utf8.ValidString(line) {
		return nil, errors.New("the command is not valid UTF-8; retype it")
	}
	if err := checkLine(line); err != nil {
		return nil, err
	}
	words, err := shlex.Split(line)
	if err != nil {
		return nil, err
	}
	return words, checkWords(words)
}

func checkWords(words []string) error {
	if len(words) == 0 || words[0] == "" {
		return errEmpty
	}
	if strings.Contains(strings.Join(words, ""), "\x00") {
		return errors.New("the command holds a NUL character, which no argument can; remove it")
	}
	return nil
}

const space = " \t\r\n"

// checkLine returns an error if line has text that shlex would silently drop, or syntax that only a
// shell would act on.
func checkLine(line string) error {
	var quote byte
	wordStart := true
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == '\'':
		case c == '\\':
			if i++; i == len(line) || !escapable(line[i], quote) {
				return errors.New(`a backslash would be dropped; double it, put the word in single quotes, or write the command as an array`)
			}
		case expands(line[i:], quote, wordStart) && (quote == 0 || !runsScript(line[:i])):
			return needsShell{c, true}
		case quote == '"':
		case c == '"' || c == '\'':
			quote = c
		case c == '#' && wordStart:
			return errors.New(`a word that starts with # would cut off the rest of the command; put it in quotes, as in '#ops'`)
		case strings.IndexByte("|;<>", c) >= 0, c == '&' && isOperator(line[i+1:], wordStart):
			return needsShell{c, false}
		}
		wordStart = quote == 0 && strings.IndexByte(space, c) >= 0
	}
	if quote != 0 {
		return fmt.Errorf("a %c quote is never closed; close it, or write the command as an array", quote)
	}
	return nil
}

// expands reports whether a shell would replace the text at the start of rest.
func expands(rest string, quote byte, wordStart bool) bool {
	switch next, _ := utf8.DecodeRuneInString(rest[1:]); rest[0] {
	case '`':
		return true
	case '$':
		return unicode.IsLetter(next) || strings.ContainsRune("_{(", next)
	case '*':
		return quote == 0
	case '~':
		return quote == 0 && wordStart
	}
	return false
}

// runsScript reports whether the start of a command line has an option such as sh's -c. The program then
// expands its script itself, so $ and ` in double quotes are allowed.
func runsScript(start string) bool {
	return slices.ContainsFunc(strings.Fields(start), func(word string) bool {
		return strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.HasSuffix(word, "c")
	})
}

// escapable reports whether a backslash before c is a real escape, given the quote that is open (0 for
// none).
func escapable(c, quote byte) bool {
	if quote == '"' {
		return strings.IndexByte("\"\\$`", c) >= 0
	}
	return strings.IndexByte(" \t\"'\\$`#|&;<>()*?~!", c) >= 0
}

// isOperator reports whether an & that is followed by rest is a shell operator, and not part of a word
// such as a URL's query.
func isOperator(rest string, wordStart bool) bool {
	return wordStart || rest == "" || strings.IndexByte(space+"&", rest[0]) >= 0
}

// Join returns a line that a shell splits into exactly these words.
func Join(words ...string) string {
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@+,"
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; word == "" || strings.Trim(word, bare) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
