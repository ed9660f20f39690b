package registry

import (
	"fmt"
	"os"
	"strings"
	"unicode/utf16"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

const (
	cwdFile         = "cwd"
	logFile         = "daemon.log"
	descriptionFile = "description"
	// maxDescription counts UTF-16 units, as the Mesh's other Nodes do.
	maxDescription = 500
)

// Description returns the description that was last set for name, or "".
func (d Dir) Description(name string) string {
	data, _ := os.ReadFile(d.State(name, descriptionFile)) // most names have none
	return string(data)
}

// SetDescription stores name's description, which its daemon publishes.
func (d Dir) SetDescription(name, text string) error {
	text = strings.TrimSpace(text)
	if n := len(utf16.Encode([]rune(text))); n > maxDescription {
		return fmt.Errorf("the description is too long: %d characters, and the limit is %d", n, maxDescription)
	}
	return d.WriteState(name, descriptionFile, []byte(text))
}

// LastCwd returns where name's latest daemon worked, or "" if that is not known.
func (d Dir) LastCwd(name string) string {
	data, _ := os.ReadFile(d.State(name, cwdFile))
	return string(data)
}

// MoveIn records that name's daemon works in cwd. It returns the previous daemon's working directory, or "" if
// that is not known.
func (d Dir) MoveIn(name, cwd string) (previous string, err error) {
	if previous = d.LastCwd(name); previous == cwd {
		return previous, nil
	}
	return previous, d.WriteState(name, cwdFile, []byte(cwd))
}

// WriteState replaces a file in name's state folder.
func (d Dir) WriteState(name, file string, data []byte) error {
	if err := durable.MkdirAll(d.State(name)); err != nil {
		return err
	}
	return durable.WriteFile(d.State(name, file), data, 0o600)
}

// Log returns the file that name's daemon logs to when it has no terminal.
func (d Dir) Log(name string) string { return d.State(name, logFile) }

// OpenLog opens the file [Dir.Log] for appending, and creates it if it is missing.
func (d Dir) OpenLog(name string) (*os.File, error) {
	if err := durable.MkdirAll(d.State(name)); err != nil {
		return nil, err
	}
	return os.OpenFile(d.Log(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}
