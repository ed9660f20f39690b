// Package service runs one daemon per name under the user's service manager: systemd on Linux, launchd on macOS.
// Start reading at [Detect] and [Manager.Install].
package service

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// A Spec describes the service of one name. Its paths are absolute.
type Spec struct {
	Name       string
	Executable string
	Args       []string
	// Reload has the arguments with which Executable reloads the service. If it is nil, a reload sends SIGHUP.
	Reload  []string
	WorkDir string
	Env     []string // KEY=value
	LogFile string   // stdout and stderr are appended to it
}

// stopSeconds is how long a manager waits between SIGTERM and SIGKILL. The
// daemon may spend 10 seconds draining its plugins.
const stopSeconds = 20

// exitConfig is EX_CONFIG of sysexits.h. The unit tells systemd not to restart after it.
const exitConfig = 78

// GiveUpStatus returns the exit status that tells the service manager not to restart this process. If this process
// is not running as a service, it returns the usual 1.
func GiveUpStatus() int {
	switch {
	case os.Getenv("NOTIFY_SOCKET") != "":
		return exitConfig
	case strings.HasPrefix(os.Getenv("XPC_SERVICE_NAME"), labelPrefix): // launchd restarts after any status but 0.
		return 0
	}
	return 1
}

// Render returns the service file for spec in the format "systemd" or
// "launchd". It works on any system.
func Render(format string, spec Spec) ([]byte, error) {
	switch strings.ToLower(format) {
	case "systemd":
		return renderUnit(spec)
	case "launchd":
		return renderPlist(spec)
	}
	return nil, fmt.Errorf("unknown service format %q; use systemd or launchd", format)
}

const labelPrefix = "xfer-adapterd-"

// label returns the manager's identifier for the service of name. If the name has to be altered or shortened to
// fit, label appends a dot and a hash. No unaltered name contains a dot, so the two forms cannot collide. Upper
// case is altered too, because macOS file names ignore case.
func label(name string) string {
	plain := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '-' || r == '_' {
			return r
		}
		return '_'
	}, strings.ToLower(name))
	plain = plain[:min(len(plain), 48)]
	if plain == name {
		return labelPrefix + name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%s.%x", labelPrefix, plain, sum[:8])
}
