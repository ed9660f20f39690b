package hosts

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// product names our skill and our MCP server. "xfer" is pi-xfer's.
const product = "xfer-adapterd"

// setup is how a host is installed.
type setup struct {
	// programs are its commands, and folder is where it keeps its settings.
	// Either shows that it is on this machine.
	programs []string
	folder   func(User) folder
	// parts returns what an install consists of. The skill comes first.
	parts func(User, folder, Options) []part
	// works says what an install makes work, and next what the user must still do.
	works, next string
	// allowByHand is how to let our tools run unasked, where no rule that we can write does.
	allowByHand string
	// asks says that the host asks before it runs our tools, unless it has a rule.
	asks bool
	// hindrances, if set, returns what keeps a complete install from working.
	hindrances func(User, folder, Options) []Warning
	// uninstallNote, if set, returns what the user must do after an uninstall, or "".
	uninstallNote func(User, folder, Options) string
	// expands lists what else the host would expand in its settings.
	expands []string
	// overlay is the host's page for [User.InstallInto], if it has one.
	overlay string
}

// A User is the account whose hosts are set up. Its paths are absolute.
type User struct {
	Home    string
	Environ []string
	// Executable is the binary that entries run. Uninstalling and checking
	// need it only if they run it by a name, or a link, without "xfer-adapterd".
	Executable string
	// Short is the program xfer, if there is one. It starts sooner, so hooks run it.
	Short string
}

// A folder holds settings. Uninstalling leaves root, at or above it, even if empty.
type folder struct{ dir, root string }

func (u User) inHome(name string) folder { return folder{filepath.Join(u.Home, name), u.Home} }

// inVariable returns the folder that a variable names, or else its default in
// the home directory.
func (u User) inVariable(variable, fallback string) folder {
	if dir := argv.Getenv(u.Environ, variable); filepath.IsAbs(dir) {
		return folder{filepath.Clean(dir), filepath.Clean(dir)}
	}
	return u.inHome(fallback)
}

func (f folder) sub(name string) folder { return folder{f.path(name), f.root} }

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) part(what, name string, editors ...editor) part {
	return part{what, f.path(name), f.root, editors}
}

// skillIn returns our skill among the skills of f.
func (u User) skillIn(f folder) part {
	return f.part("skill", "skills/"+product+"/SKILL.md", skillFile{user: u})
}

// sharedSkill returns our skill in the folder that most hosts read.
func (u User) sharedSkill() part { return u.skillIn(u.inHome(".agents")) }

func (u User) parts(o Options) []part { return o.Host.parts(u, o.Host.folder(u), o) }

// An editor changes one kind of entry. Nil content is a file that does not exist.
type editor interface {
	// add returns content with our entries, untouched if it has them already.
	add(content []byte) ([]byte, error)
	// strip returns content without our entries.
	strip(content []byte) ([]byte, error)
	// inspect adds to f what content has of ours.
	inspect(content []byte, f *findings) error
}

// A part is one file that holds something of ours.
type part struct {
	what, path string
	root       string // see folder
	editors    []editor
}

func (p part) add(content []byte) (_ []byte, err error) {
	for _, e := range p.editors {
		if content, err = e.add(content); err != nil {
			return nil, err
		}
	}
	return content, nil
}

func (p part) strip(content []byte) (_ []byte, err error) {
	for _, e := range slices.Backward(p.editors) {
		if content, err = e.strip(content); err != nil {
			return nil, err
		}
	}
	return content, nil
}

func (p part) inspect(content []byte) (f findings, err error) {
	for _, e := range p.editors {
		if err := e.inspect(content, &f); err != nil {
			return f, err
		}
	}
	return f, nil
}

// holdsOurs reports whether content has anything of ours, or, if it cannot be
// understood, whether it seems to.
func (p part) holdsOurs(content []byte) bool {
	f, err := p.inspect(content)
	return f.any() || err != nil && strings.Contains(string(content), product)
}

func (p part) present() bool {
	content, _ := read(p.path)
	return p.holdsOurs(content)
}
