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

// A strictValue wraps a flag's value to reject input that would otherwise be silently ignored: an empty value and,
// for some flags, a second value that differs from the first.
type strictValue struct {
	pflag.Value
	// If once is not empty, the flag accepts only one value, and once is the advice in the error for a second value.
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

// makeStrict wraps each of cmd's string flags, except --token, in a [strictValue].
func makeStrict(cmd *cobra.Command) {
	wrap := func(flag *pflag.Flag) {
		if flag.Value.Type() != "string" || flag.Name == "token" { // The token may be empty, if the engine needs none.
			return
		}
		strict := &strictValue{Value: flag.Value}
		// Only these flags reject a second value. For the others the last value wins, as pi-xfer's scripts expect.
		switch name := flag.Name; {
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

// explainFlagError adds advice to an error from the flag parser: the flag that the user probably meant, or else a
// pointer to the help.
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

// timeFlags maps the name of a flag that a command lacks to the similar flags that the command may have instead.
var timeFlags = map[string][]string{
	"timeout": {"wait", "deadline", "wait-reply"},
	"wait":    {"timeout", "wait-reply"},
}

// Operands returns a validator that accepts between least and most operands, inclusive. If most is -1, there is no
// upper limit.
func Operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return Usage(cmd)
		}
		return nil
	}
}

// Usage returns the error for a command that was given the wrong operands. It shows cmd's usage line and first
// example.
func Usage(cmd *cobra.Command) error {
	example, _, _ := strings.Cut(cmd.Example, "\n")
	return fmt.Errorf("usage: %s\n   for example: %s", cmd.UseLine(), strings.TrimSpace(example))
}

// A parsedFlag is a flag whose text is parsed into a T. The zero value of T means that the flag was not given.
type parsedFlag[T any] struct {
	value *T
	// placeholder is the word that the help shows in place of the value, such as "DUR".
	placeholder string
	parse       func(string) (T, error)
}

func (f parsedFlag[T]) Type() string   { return f.placeholder }
func (f parsedFlag[T]) String() string { return "" }

func (f parsedFlag[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}

// durationFlag returns a flag value that parses a duration into d, with the same syntax as the config file.
func durationFlag(d *time.Duration) pflag.Value {
	return parsedFlag[time.Duration]{d, "DUR", config.ParseDuration}
}
