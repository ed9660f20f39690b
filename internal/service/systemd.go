package service

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// KillMode=mixed sends SIGTERM to the daemon alone, so that its plugins are
// still there to be drained. Without OOMPolicy=continue, a handler that runs
// out of memory would stop the daemon and every other handler.
const unitFormat = `# Written by "xfer-adapterd service install", which replaces it. To add to it:
#   systemctl --user edit %[1]s
[Unit]
Description=xfer-adapterd as %[2]s
X-Name=%[2]s
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=%[3]s
ExecReload=%[8]s
WorkingDirectory=%[4]s
%[5]sStandardOutput=append:%[6]s
StandardError=inherit
Restart=on-failure
RestartPreventExitStatus=%[9]d
RestartSec=1
TimeoutStartSec=60
TimeoutStopSec=%[7]d
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
`

// viaShell starts a program whose path systemd accepts only as an argument.
const viaShell = `/bin/sh -c "exec \"$$@\"" sh `

func renderUnit(s Spec) ([]byte, error) {
	// The slash keeps a final space or backslash from being read as syntax.
	workDir, err := unitPath(strings.TrimSuffix(s.WorkDir, "/") + "/")
	if err != nil {
		return nil, err
	}
	logFile, err := unitPath(s.LogFile)
	if err != nil {
		return nil, err
	}
	reload := `/bin/sh -c "kill -HUP ${MAINPID}"` // A minimal system has no /bin/kill.
	if s.Reload != nil {
		reload = unitCommand(s.Executable, s.Reload)
	}
	var env strings.Builder
	for _, variable := range s.Env {
		fmt.Fprintf(&env, "Environment=%s\n", unitWord(variable))
	}
	return fmt.Appendf(nil, unitFormat, label(s.Name), unitWord(s.Name), unitCommand(s.Executable, s.Args), workDir, env.String(), logFile, stopSeconds, reload, exitConfig), nil
}

func unitCommand(program string, args []string) string {
	line := unitArg(program)
	if strings.ContainsAny(line, `'\$`) {
		line = viaShell + line
	}
	for _, arg := range args {
		line += " " + unitArg(arg)
	}
	return line
}

// unitWord quotes s. systemd knows every escape that Go writes, and expands
// specifiers even between quotes.
func unitWord(s string) string {
	return strings.ReplaceAll(strconv.Quote(s), "%", "%%")
}

// unitArg quotes a word of a command line, where variables expand too.
func unitArg(s string) string {
	return strings.ReplaceAll(unitWord(s), "$", "$$")
}

// unitPath escapes a path for the settings that take no quotes.
func unitPath(path string) (string, error) {
	if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) || strings.TrimRight(path, ` \`) != path {
		return "", fmt.Errorf("a systemd unit cannot hold the path %q; use one without control characters, invalid UTF-8 or a final space or backslash", path)
	}
	return strings.ReplaceAll(path, "%", "%%"), nil
}

// systemd drives the user's instance through systemctl.
type systemd struct{ systemctl tool }

func (d systemd) run(ctx context.Context, args ...string) (string, error) {
	return d.systemctl.run(ctx, append([]string{"--user"}, args...)...)
}

func (systemd) parse(file []byte) (s Spec) {
	for line := range strings.Lines(strings.ReplaceAll(string(file), "%%", "%")) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "X-Name":
			s.Name, _ = cutWord(value)
		case "ExecStart":
			s.Executable, s.Args = splitCommand(strings.TrimPrefix(value, viaShell))
		case "Environment":
			variable, _ := cutWord(value)
			s.Env = append(s.Env, variable)
		case "WorkingDirectory":
			s.WorkDir = value
		case "StandardOutput":
			s.LogFile = strings.TrimPrefix(value, "append:")
		}
	}
	return s
}

// splitCommand undoes [unitArg] for each word of a command line.
func splitCommand(line string) (program string, args []string) {
	program, line = cutWord(strings.ReplaceAll(line, "$$", "$"))
	for line != "" {
		var arg string
		arg, line = cutWord(line)
		args = append(args, arg)
	}
	return program, args
}

func cutWord(text string) (word, rest string) {
	quoted, _ := strconv.QuotedPrefix(text)
	word, err := strconv.Unquote(quoted)
	if rest = text[len(quoted):]; err != nil { // edited by hand
		word, rest, _ = strings.Cut(text, " ")
	}
	return word, strings.TrimLeft(rest, " ")
}

func (d systemd) enable(ctx context.Context, _, file string) error {
	// Given a path, enable also links the unit into the manager's own folder,
	// which is elsewhere if only the user's shell sets XDG_CONFIG_HOME. It
	// ends by reloading the manager.
	_, err := d.run(ctx, "enable", "--force", file)
	return err
}

func (d systemd) restart(ctx context.Context, label, _ string) error {
	_, err := d.run(ctx, "restart", label+".service")
	return err
}

func (d systemd) remove(ctx context.Context, label, file string) error {
	unit := label + ".service"
	// Both stop and disable fail for a unit that the manager never loaded, but that unit must still be removed.
	if _, err := d.run(ctx, "stop", unit); err != nil {
		if _, pid, stateErr := d.state(ctx, label); stateErr != nil || pid != 0 {
			return err
		}
	}
	_, _ = d.run(ctx, "disable", "--no-reload", unit)
	if err := os.Remove(file); err != nil {
		return err
	}
	_, _ = d.run(ctx, "reset-failed", unit) // fails unless the unit had failed
	_, err := d.run(ctx, "daemon-reload")
	return err
}

func (d systemd) state(ctx context.Context, label string) (state string, pid int, err error) {
	out, err := d.run(ctx, "show", "--property=SubState,MainPID", label+".service")
	pid, _ = strconv.Atoi(property(out, "MainPID"))
	return property(out, "SubState"), pid, err
}
