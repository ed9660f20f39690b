package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xferadapterd/xfer-adapterd/internal/config"
)

// TakesWords annotates a command whose operands end in free text.
var TakesWords = map[string]string{"words": "yes"}

// protectWords keeps free text from being read as flags. As with pi-xfer, a
// word with one dash is an operand. So is one like "--force is broken", which
// no flag could be.
func protectWords(root *cobra.Command, args []string) []string {
	cmd, rest, err := root.Find(args)
	if err != nil || cmd.Annotations["words"] == "" || slices.Equal(rest, []string{"-h"}) {
		return args
	}
	flags, operands := strings.Fields(cmd.CommandPath())[1:], []string{"--"}
	for i := 0; i < len(rest); i++ {
		name, isFlag := strings.CutPrefix(rest[i], "--")
		name, _, hasValue := strings.Cut(name, "=")
		switch {
		case rest[i] == "--":
			return slices.Concat(flags, operands, rest[i+1:])
		case rest[i] == "-q" && cmd.Flags().ShorthandLookup("q") != nil:
		case !isFlag || strings.HasPrefix(name, "-") || strings.ContainsAny(name, " \t\n"):
			operands = append(operands, rest[i])
			continue
		}
		flags = append(flags, rest[i])
		if flag := cmd.Flag(name); flag != nil && flag.NoOptDefVal == "" && !hasValue {
			if i++; i == len(rest) {
				return flags // which the parser reports
			}
			flags = append(flags, rest[i])
		}
	}
	return slices.Concat(flags, operands)
}

// checkDashes refuses a summary of several words, one of which looks like a flag of
// cmd with one dash, as -git and -f do.
func checkDashes(cmd *cobra.Command, words []string) (err error) {
	if len(words) == 1 {
		return nil
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		for _, word := range words {
			name, _, _ := strings.Cut(word, "=")
			if err == nil && len(name) > 1 && strings.HasPrefix("-"+flag.Name, name) {
				err = fmt.Errorf("%q is not a flag; write --%s, or if it is part of the summary, put that in quotes", word, flag.Name)
			}
		}
	})
	return err
}

// Operands accepts from least to most operands, or any number more for -1.
func Operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return Usage(cmd)
		}
		return nil
	}
}

// Usage returns the error for wrong operands.
func Usage(cmd *cobra.Command) error {
	example, _, _ := strings.Cut(cmd.Example, "\n")
	return fmt.Errorf("usage: %s\n   for example: %s", cmd.UseLine(), strings.TrimSpace(example))
}

// A durationFlag is written as in the config file. Zero means not given.
type durationFlag struct {
	time.Duration
}

func (d *durationFlag) Type() string { return "DUR" }

func (d *durationFlag) String() string {
	if d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}

func (d *durationFlag) Set(text string) (err error) {
	d.Duration, err = config.ParseDuration(text)
	return err
}

// A deadlineFlag is a duration from now, or a time.
type deadlineFlag struct {
	time.Time
}

func (d *deadlineFlag) Type() string   { return "WHEN" }
func (d *deadlineFlag) String() string { return "" }

func (d *deadlineFlag) Set(text string) (err error) {
	d.Time, err = config.ParseDeadline(text, time.Now())
	return err
}

// JSONFlag adds --json to cmd.
func JSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON, one object a line")
}
