package link

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// A Fault says why a link could not be opened, and what to do about it.
type Fault struct {
	Text string
	// Lasting is true if the fault will not go away unless someone fixes it. The caller should then retry
	// rarely, since frequent attempts could get this machine locked out.
	Lasting bool
	cause   error
}

func (f *Fault) Error() string { return f.Text }
func (f *Fault) Unwrap() error { return f.cause }

// The exit statuses of a shell that cannot run a command, and of ssh's own failures.
const (
	exitCannotRun = 126
	exitNotFound  = 127
	exitSSH       = 255
)

// diagnose explains why a link's command exited, or was killed, before a Session began. err is the error from
// the handshake, and stderr and status are the command's.
func diagnose(s Settings, err error, stderr []string, status int) error {
	if _, explained := errors.AsType[*Fault](err); explained {
		return err
	}
	if noise, ok := errors.AsType[*noiseError](err); ok {
		return &Fault{Lasting: true, Text: fmt.Sprintf("the far end printed %.80q into the stream before the link began; "+
			"have its login script (.bashrc, .zshenv, ~/.ssh/rc) print only to a terminal, or to stderr", noise.text)}
	}
	for _, c := range causes(s) {
		i := slices.IndexFunc(stderr, func(line string) bool {
			return slices.ContainsFunc(c.signs, func(sign string) bool { return strings.Contains(line, sign) })
		})
		if i >= 0 && (c.status == 0 || c.status == status) {
			return &Fault{Lasting: c.lasting, Text: fmt.Sprintf("%s (%s); %s", c.what, inert.Short(strings.TrimSpace(stderr[i]), 200), c.remedy)}
		}
	}
	switch {
	case status == exitNotFound || status == exitCannotRun:
		remedy := "give its whole path in --command"
		if s.SSH != "" {
			remedy = "install it there, or give its path with --far-program PATH (ssh commands often get a shorter PATH than logins)"
		}
		return &Fault{Lasting: true, Text: fmt.Sprintf("the far end has no xfer-adapterd on its PATH, or cannot run it%s; %s", quote(stderr), remedy)}
	case errors.Is(err, errHungUp) && status >= 0:
		err = fmt.Errorf("its command ended with status %d before the link began", status)
	}
	return &Fault{cause: err, Text: fmt.Sprintf("%v%s; it ran: %s", err, quote(stderr), inert.Short(argv.Join(s.argv()...), maxText))}
}

// A cause is a known failure. It is recognised by a line on stderr, and by the exit status unless status is
// 0.
type cause struct {
	signs        []string
	status       int
	lasting      bool
	what, remedy string
}

// causes lists the failures that diagnose recognises: OpenSSH's, and those of our own releases that have no
// links.
func causes(s Settings) []cause {
	login := "the same ssh command"
	if s.SSHConfig != "" {
		login = argv.Join("ssh", "-F", s.SSHConfig, s.SSH)
	} else if s.SSH != "" {
		login = argv.Join("ssh", s.SSH)
	}
	return []cause{{
		signs: []string{"REMOTE HOST IDENTIFICATION HAS CHANGED"}, status: exitSSH, lasting: true,
		what: "the far machine's host key has changed", remedy: "find out why before you trust it; for the details, run: " + login,
	}, {
		signs: []string{"Host key verification failed"}, status: exitSSH, lasting: true,
		what: "the far machine's host key is unknown, and a link never prompts", remedy: "check and accept it once, with: " + login,
	}, {
		signs: []string{"Permission denied (", "Too many authentication failures"}, status: exitSSH, lasting: true,
		what:   "ssh cannot log in without a prompt",
		remedy: "if your key has a passphrase, load it with ssh-add; if the far machine does not know it, install it with ssh-copy-id",
	}, {
		signs: []string{"Could not resolve hostname", "hostname contains invalid characters", "remote username contains invalid characters"}, status: exitSSH,
		what: "there is no route to the far machine, whose name is not known", remedy: "--ssh takes one destination, such as me@box or ssh://me@box:2222",
	}, {
		signs: []string{"connect to host", "during banner exchange", "kex_exchange_identification", "Connection closed by", "stdio forwarding failed"}, status: exitSSH,
		what: "there is no route to the far machine's sshd", remedy: "check that it is on and reachable, with: " + login,
	}, {
		signs: []string{"unknown flag: --peer", `unknown command "link"`}, lasting: true,
		what: "the far xfer-adapterd is another version, from before links", remedy: "upgrade it",
	}}
}

// quote formats the last lines of stderr in parentheses, to be appended to an error message.
func quote(stderr []string) string {
	const lines = 3
	text := strings.TrimSpace(strings.Join(stderr[max(0, len(stderr)-lines):], " "))
	if text == "" {
		return ""
	}
	return " (" + inert.Short(strings.TrimPrefix(text, "❌ "), 400) + ")"
}
