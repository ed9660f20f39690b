package hosts

import (
	"bytes"
	"embed"
	"encoding/json"
	"strings"
)

//go:embed text
var texts embed.FS

// marker is in every whole file that we write, and tells it from a stranger's.
const marker = "Written by xfer-adapterd install"

// fill returns one of texts with its placeholders, given in pairs, replaced.
func fill(name string, pairs ...string) []byte {
	text, _ := texts.ReadFile("text/" + name) // the names are constants
	return []byte(strings.NewReplacer(append(pairs, "{{MARKER}}", marker)...).Replace(string(text)))
}

// wholeFile is how to strip a file that is all ours.
type wholeFile struct{}

func (wholeFile) strip(content []byte) ([]byte, error) { //nolint:unparam // it is an editor's method
	if bytes.Contains(content, []byte(marker)) {
		return nil, nil
	}
	return content, nil
}

// skillFile writes the skill. Hosts read each other's copies, so it says
// nothing about one host, name or directory.
type skillFile struct {
	wholeFile
	user User
}

func (f skillFile) add([]byte) ([]byte, error) {
	return fill("SKILL.md", "{{SKILL}}", product, "{{BINARY}}", f.user.shellPath(f.user.Executable), "{{SETUP}}", ""), nil
}

// inspect counts the binary that the skill names as no program, since hosts
// that share a skill may run different ones.
func (skillFile) inspect(content []byte) (findings, error) {
	ours := bytes.Contains(content, []byte(marker))
	return findings{whole: ours, lacks: !ours}, nil
}

// scriptFile writes JavaScript that runs our hook, for a host that loads scripts.
type scriptFile struct {
	wholeFile
	command
	text string // which of texts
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
