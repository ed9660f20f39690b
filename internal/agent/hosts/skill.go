package hosts

import (
	"bytes"
	"embed"
	"encoding/json"
	"strings"
)

//go:embed text
var texts embed.FS

// marker appears in every file that we write whole. It distinguishes our files from those that someone else wrote.
const marker = "Written by xfer-adapterd install"

// fill returns the named file from texts with its placeholders replaced. pairs alternates placeholders and values.
func fill(name string, pairs ...string) []byte {
	text, _ := texts.ReadFile("text/" + name) // the names are constants
	return []byte(strings.NewReplacer(append(pairs, "{{MARKER}}", marker)...).Replace(string(text)))
}

// wholeFile provides the strip method for a file that we write whole.
type wholeFile struct{}

func (wholeFile) strip(content []byte) ([]byte, error) { //nolint:unparam // it is an editor's method
	if bytes.Contains(content, []byte(marker)) {
		return nil, nil
	}
	return content, nil
}

// skillFile writes the skill. Hosts read each other's copies, so the text must not depend on the host, the name or
// the directory.
type skillFile struct {
	wholeFile
	user User
}

func (f skillFile) add([]byte) ([]byte, error) {
	return fill("SKILL.md", "{{SKILL}}", product, "{{BINARY}}", f.user.shellPath(f.user.Executable), "{{SETUP}}", ""), nil
}

// inspect does not report the binary that the skill names as an entry, because hosts that share a skill may run
// different binaries.
func (skillFile) inspect(content []byte) (findings, error) {
	ours := bytes.Contains(content, []byte(marker))
	return findings{whole: ours, lacks: !ours}, nil
}

// scriptFile writes JavaScript that runs our hook, for a host that loads scripts.
type scriptFile struct {
	wholeFile
	command
	text string // the script's file name in texts
}

// scriptCommand begins the line of a script that has the hook's argv.
const scriptCommand = "\nconst command = "

func (f scriptFile) add([]byte) ([]byte, error) {
	runner := fill("runner.js", "__COMMAND__", string(encode(f.over(nil, "~"))), "__WAIT__", waitFlag)
	return append(runner, fill(f.text)...), nil
}

func (f scriptFile) inspect(content []byte) (found findings, _ error) {
	var argv []string
	_, rest, _ := bytes.Cut(content, []byte(scriptCommand))
	if json.NewDecoder(bytes.NewReader(rest)).Decode(&argv) == nil && bytes.Contains(content, []byte(marker)) {
		found.add(parseEntry(argv, f.subject))
	} else {
		found.dated = true
	}
	return found, nil
}
