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

// A setting is a value of mesh.config.json: text in which $NAME and ${NAME}
// stand for variables, $$ for $ and $! for !, or else ! and a shell command.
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

// reference also matches braces around an invalid name, which stay as written
// with all that is in them.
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

// runCommand returns what command prints. Its errors hold neither the command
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
