// Package service runs one daemon per name under the user's service manager:
// systemd on Linux, launchd on macOS.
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
	// Reload has the arguments with which Executable reloads the service. If it is nil, SIGHUP does.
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

// GiveUpStatus returns the exit status with which this process tells its service manager not
// to start it again. If it is not a service, that is the usual 1.
func GiveUpStatus() int {
	switch {
	case os.Getenv("NOTIFY_SOCKET") != "":
		return exitConfig
	case strings.HasPrefix(os.Getenv("XPC_SERVICE_NAME"), labelPrefix): // launchd restarts after any other.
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

// label is what a manager calls the service of name. A name that does not
// survive as it is gets a hash after a dot, which no plain name contains.
// Upper case does not survive, because macOS file names ignore case.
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
