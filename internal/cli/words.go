package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// TakesWords is the Annotations value for a command whose last operands are free text, such as a summary. The
// arguments of such a command go through [splitWords] before the flag parser sees them.
var TakesWords = map[string]string{"words": "yes"}

const oneDocument = "a message has one document; join the files with: cat FILE… | xfer … --file -"

// A wordLine holds the arguments of a command that takes free text, separated into flags and operands.
type wordLine struct {
	flags, operands []string
	// literal holds the operands after "--". They are always text, even if they look like flags.
	literal []string
}

// args rebuilds the command line with all the operands after "--", so that the flag parser does not interpret them.
func (l wordLine) args(cmd *cobra.Command) []string {
	args := slices.Concat(strings.Fields(cmd.CommandPath())[1:], l.flags)
	if l.operands == nil && l.literal == nil {
		return args
	}
	return slices.Concat(args, []string{"--"}, l.operands, l.literal)
}

// splitWords separates args into flags and operands, so that free text is not parsed as flags. As in pi-xfer, a word
// that starts with a single dash is an operand, except for -q in a command that has that flag. An argument that
// cannot be a flag, such as "--force is broken", is an operand too. splitWords returns an error for a word that was
// clearly not meant as text.
func splitWords(cmd *cobra.Command, args []string) (l wordLine, err error) {
	var before *pflag.Flag // the flag just before this word, if any
	for i := 0; i < len(args); i++ {
		name, isFlag := strings.CutPrefix(args[i], "--")
		name, _, hasValue := strings.Cut(name, "=")
		switch {
		case args[i] == "--":
			l.literal = args[i+1:]
			return l, nil
		case args[i] == "-q" && cmd.Flags().ShorthandLookup("q") != nil:
			name = "quiet"
		case !isFlag || strings.HasPrefix(name, "-") || strings.ContainsAny(name, " \t\n"):
			if err := checkWord(cmd, args[i], before, l.operands == nil); err != nil {
				return l, fmt.Errorf("%w; if it is part of the summary, put that after --", err)
			}
			l.operands, before = append(l.operands, args[i]), nil
			continue
		}
		l.flags, before = append(l.flags, args[i]), cmd.Flag(name)
		if before != nil && before.NoOptDefVal == "" && !hasValue {
			if i++; i == len(args) {
				return wordLine{flags: l.flags}, nil // The parser reports the missing value.
			}
			l.flags = append(l.flags, args[i])
		}
	}
	return l, nil
}

// checkWord returns an error if word, an operand, was probably meant as a flag or as a value of the flag before it.
// first is true if word is the first operand.
func checkWord(cmd *cobra.Command, word string, before *pflag.Flag, first bool) error {
	const pastedDashes = "\u2010\u2011\u2012\u2013\u2014\u2212"
	name, _, _ := strings.Cut(strings.TrimLeft(word, pastedDashes+"-"), "=")
	switch {
	case strings.ContainsAny(word, pastedDashes) && !strings.HasPrefix(word, name) && cmd.Flag(name) != nil:
		return fmt.Errorf("%q begins with a long dash; write --%s, with two hyphens", word, name)
	case before == nil:
	case before.NoOptDefVal != "" && slices.Contains([]string{"true", "false", "yes", "no"}, strings.ToLower(word)):
		return fmt.Errorf("--%s takes no value, so %q would join the summary; give the flag alone, or leave it out", before.Name, word)
	case before.Name == "file" && !first && isFile(word): // The first operand is a name or an id.
		return fmt.Errorf("%q would not be sent, since %s", word, oneDocument)
	case before.Name == "attach" && !first && isFile(word):
		return fmt.Errorf("%q would not be sent; write --attach before each file", word)
	case before.Name == "re" && (word == string(handoff.Delivered) || word == string(handoff.Queued)):
		return fmt.Errorf("%q follows the id, and would join the summary; ask -q prints the id alone", word)
	}
	return nil
}

// literalKey is the key under which a command's context stores the number of operands that came after "--".
type literalKey struct{}

// beforeDashes returns words without those that came after "--". words must be the command's last operands.
func beforeDashes(cmd *cobra.Command, words []string) []string {
	literal, _ := cmd.Context().Value(literalKey{}).(int)
	return words[:max(0, len(words)-literal)]
}

// checkDashes returns an error if a summary has several words, and one of them looks like a flag of cmd written with
// a single dash, such as -git or -f.
func checkDashes(cmd *cobra.Command, words []string) (err error) {
	if len(words) == 1 {
		return nil
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		for _, word := range beforeDashes(cmd, words) {
			name, _, _ := strings.Cut(word, "=")
			if err == nil && len(name) > 1 && strings.HasPrefix("-"+flag.Name, name) {
				err = fmt.Errorf("%q is not a flag; write --%s, or if it is part of the summary, put that in quotes", word, flag.Name)
			}
		}
	})
	return err
}
