package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xferadapterd/xfer-adapterd/internal/config"
)

// A strictValue is a flag that refuses what it would otherwise ignore.
type strictValue struct {
	pflag.Value
	// once, if set, says what to do in place of giving the flag twice.
	once string
	set  bool
}

func (v *strictValue) Set(text string) error {
	switch {
	case strings.TrimSpace(text) == "": // An unset variable in a script must not select a default.
		return errors.New("it is empty; give it a value, or leave the flag out")
	case v.once != "" && v.set && text != v.String():
		return fmt.Errorf("it was already given as %q, and %s", v.String(), v.once)
	}
	v.set = true
	return v.Value.Set(text)
}

// makeStrict makes a [strictValue] of each of cmd's text flags.
func makeStrict(cmd *cobra.Command) {
	wrap := func(flag *pflag.Flag) {
		if flag.Value.Type() != "string" || flag.Name == "token" { // An engine may need no token.
			return
		}
		strict := &strictValue{Value: flag.Value}
		switch name := flag.Name; { // For the others the last value wins, as pi-xfer's scripts expect.
		case name == "file":
			strict.once = oneDocument
		case name == "re", name == "key", name == "config", name == "from" && cmd.Name() != "send":
			strict.once = "it takes one value; run the command once for each"
		}
		flag.Value = strict
	}
	cmd.Flags().VisitAll(wrap)
	cmd.InheritedFlags().VisitAll(wrap)
}

// explainFlagError adds the flag that was probably meant, or else points to the help.
func explainFlagError(cmd *cobra.Command, err error) error {
	var meant []string
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		for _, name := range timeFlags[unknown.GetSpecifiedName()] {
			if flag := cmd.Flag(name); flag != nil {
				meant = append(meant, fmt.Sprintf("--%s %s (%s)", name, flag.Value.Type(), flag.Usage))
			}
		}
	}
	if meant != nil {
		return fmt.Errorf("%w; write %s", err, strings.Join(meant, " or "))
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// timeFlags has, for a flag that a command lacks, those that it may have instead.
var timeFlags = map[string][]string{
	"timeout": {"wait", "deadline", "wait-reply"},
	"wait":    {"timeout", "wait-reply"},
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

// A parsedFlag is a flag whose text is parsed into a T. The zero T means not given.
type parsedFlag[T any] struct {
	value *T
	// placeholder stands for the value in the help.
	placeholder string
	parse       func(string) (T, error)
}

func (f parsedFlag[T]) Type() string   { return f.placeholder }
func (f parsedFlag[T]) String() string { return "" }

func (f parsedFlag[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}

// durationFlag returns a flag for a duration that is written as in the config file.
func durationFlag(d *time.Duration) pflag.Value {
	return parsedFlag[time.Duration]{d, "DUR", config.ParseDuration}
}
