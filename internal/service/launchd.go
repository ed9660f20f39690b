package service

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// Without a ProcessType, launchd throttles the CPU and disk use of the daemon and
// its handlers.
const plistFormat = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- Written by "xfer-adapterd service install", which replaces it. -->
<plist version="1.0">
<dict>
	<key>Label</key>
	<string>%[1]s</string>
	<key>X-Name</key>
	<string>%[2]s</string>
	<key>ProgramArguments</key>
	<array>
%[3]s	</array>
	<key>WorkingDirectory</key>
	<string>%[4]s</string>
	<key>EnvironmentVariables</key>
	<dict>
%[5]s	</dict>
	<key>StandardOutPath</key>
	<string>%[6]s</string>
	<key>StandardErrorPath</key>
	<string>%[6]s</string>
	<key>ProcessType</key>
	<string>Interactive</string>
	<key>RunAtLoad</key>
	<true/>
	<key>KeepAlive</key>
	<dict>
		<key>SuccessfulExit</key>
		<false/>
	</dict>
	<key>ThrottleInterval</key>
	<integer>1</integer>
	<key>ExitTimeOut</key>
	<integer>%[7]d</integer>
</dict>
</plist>
`

func renderPlist(s Spec) ([]byte, error) {
	argv := append([]string{s.Executable}, s.Args...)
	for _, value := range slices.Concat(argv, s.Env, []string{s.Name, s.WorkDir, s.LogFile}) {
		if !utf8.ValidString(value) || strings.ContainsFunc(value, outsideXML) {
			return nil, fmt.Errorf("a launchd agent cannot hold %q; use a value without control characters or invalid UTF-8", value)
		}
	}
	var args, env strings.Builder
	for _, arg := range argv {
		fmt.Fprintf(&args, "\t\t<string>%s</string>\n", xmlText(arg))
	}
	for _, variable := range s.Env {
		key, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&env, "\t\t<key>%s</key>\n\t\t<string>%s</string>\n", xmlText(key), xmlText(value))
	}
	return fmt.Appendf(nil, plistFormat, label(s.Name), xmlText(s.Name), args.String(),
		xmlText(s.WorkDir), env.String(), xmlText(s.LogFile), stopSeconds), nil
}

// outsideXML reports whether XML has no way to write r.
func outsideXML(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xfffe || r == 0xffff
}

func xmlText(s string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(s)) // a Builder does not fail
	return b.String()
}

// launchd drives the user's login session through launchctl.
type launchd struct {
	launchctl tool
	domain    string // gui/UID
}

func (launchd) parse(file []byte) (s Spec) {
	var plist struct {
		Dict struct {
			Items []struct { // alternating keys and values
				Text    string   `xml:",chardata"`
				Keys    []string `xml:"key"`
				Strings []string `xml:"string"`
			} `xml:",any"`
		} `xml:"dict"`
	}
	_ = xml.Unmarshal(file, &plist) // a damaged file gives what precedes the damage
	for items := plist.Dict.Items; len(items) >= 2; items = items[2:] {
		switch value := items[1]; items[0].Text {
		case "X-Name":
			s.Name = value.Text
		case "ProgramArguments":
			if len(value.Strings) > 0 {
				s.Executable, s.Args = value.Strings[0], value.Strings[1:]
			}
		case "EnvironmentVariables":
			for i, key := range value.Keys[:min(len(value.Keys), len(value.Strings))] {
				s.Env = append(s.Env, key+"="+value.Strings[i])
			}
		case "WorkingDirectory":
			s.WorkDir = value.Text
		case "StandardOutPath":
			s.LogFile = value.Text
		}
	}
	return s
}

// enable is needed because a launchd agent that was once disabled stays disabled, and cannot be bootstrapped.
func (d launchd) enable(ctx context.Context, label, _ string) error {
	_, err := d.launchctl.run(ctx, "enable", d.domain+"/"+label)
	return err
}

func (d launchd) restart(ctx context.Context, label, file string) error {
	if err := d.bootout(ctx, label); err != nil {
		return err
	}
	_, err := d.launchctl.run(ctx, "bootstrap", d.domain, file)
	return err
}

func (d launchd) remove(ctx context.Context, label, file string) error {
	if err := d.bootout(ctx, label); err != nil {
		return err
	}
	return os.Remove(file)
}

// bootout stops the agent and waits until launchd has forgotten it. launchctl
// may return, or even fail, while the daemon is still draining.
func (d launchd) bootout(ctx context.Context, label string) error {
	ctx, cancel := context.WithTimeout(ctx, (stopSeconds+10)*time.Second)
	defer cancel()
	_, bootoutErr := d.launchctl.run(ctx, "bootout", d.domain+"/"+label)
	for {
		if state, _, err := d.state(ctx, label); err != nil || state == notLoaded {
			return err
		}
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("stop %s: %w", label, errors.Join(ctx.Err(), bootoutErr))
		}
	}
}

const notLoaded = "not loaded"

func (d launchd) state(ctx context.Context, label string) (state string, pid int, err error) {
	const noSuchService = 113
	out, err := d.launchctl.run(ctx, "print", d.domain+"/"+label)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noSuchService {
		return notLoaded, 0, nil
	}
	pid, _ = strconv.Atoi(property(out, "pid"))
	return property(out, "state"), pid, err
}
