package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"
)

const commandTimeout = 10 * time.Second

// A setting is an unresolved value from mesh.config.json. If it starts with !, the rest is a shell command
// that prints the value. Otherwise it is text in which $NAME and ${NAME} expand to environment variables, $$
// expands to $, and $! expands to !.
type setting string

// literal returns the setting that resolves to text.
func literal(text string) setting {
	return setting(strings.NewReplacer("$", "$$", "!", "$!").Replace(text))
}

func (s setting) resolve(ctx context.Context) (string, *problem) {
	if command, ok := strings.CutPrefix(string(s), "!"); ok {
		return runCommand(ctx, command)
	}
	return expand(string(s), os.LookupEnv)
}

// reference matches the $ forms in a setting. It also matches ${...} around an invalid name, so that expand
// leaves the braces and everything inside them unchanged.
var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$(?:([$!])|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}|\{[^}]*\})`)
})

func expand(template string, lookup func(string) (string, bool)) (string, *problem) {
	var unset *problem
	text := reference().ReplaceAllStringFunc(template, func(match string) string {
		groups := reference().FindStringSubmatch(match)
		name := groups[2] + groups[3]
		if name == "" {
			return cmp.Or(groups[1], match)
		}
		value, ok := lookup(name)
		if !ok && unset == nil {
			unset = &problem{what: fmt.Sprintf("the variable %s is not set", name), fix: "export it (for an agent, in its host's entry for our MCP server: Codex has env_vars), or write $$ for a dollar sign"}
		}
		return value
	})
	return text, unset
}

// runCommand runs command in the user's shell and returns its output. Its errors include neither the command
// nor its output.
func runCommand(ctx context.Context, command string) (string, *problem) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", command)
	cmd.WaitDelay = time.Second // an agent that the command starts may keep its stdout
	out, err := cmd.Output()
	value := strings.TrimSpace(string(out))
	var what string
	switch {
	case ctx.Err() != nil:
		what = fmt.Sprintf("its command did not finish (the limit is %s)", commandTimeout)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		what = fmt.Sprintf("its command failed (%v)", err)
	case value == "":
		what = "its command printed nothing"
	default:
		return value, nil
	}
	return "", &problem{what: what, fix: "run it by hand to see why"}
}
