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

func (f folder) part(what, name string, e editor) part { return part{what, f.path(name), f.root, e} }

// skillIn returns our skill among the skills of f.
func (u User) skillIn(f folder) part {
	return f.part("skill", "skills/"+product+"/SKILL.md", skillFile{user: u})
}

// sharedSkill returns our skill in the folder that most hosts read.
func (u User) sharedSkill() part { return u.skillIn(u.inHome(".agents")) }

func (u User) parts(o Options) []part { return o.Host.parts(u, o.Host.folder(u), o) }

// An editor changes our entries in one kind of file. Nil content is a file that does not exist.
type editor interface {
	// add returns content with our entries, untouched if it has them already.
	add(content []byte) ([]byte, error)
	// strip returns content without our entries.
	strip(content []byte) ([]byte, error)
	// inspect returns what content has of ours.
	inspect(content []byte) (findings, error)
}

// A part is one file that holds something of ours.
type part struct {
	what, path string
	root       string // see folder
	editor
}

// A jsonFile is the editor of a JSON file, which may hold several kinds of entry.
type jsonFile []jsonEntries

// jsonEntries does an editor's work for one kind of entry, on a parsed file.
type jsonEntries interface {
	add(*jsonDoc)
	strip(*jsonDoc)
	inspect(*jsonDoc, *findings)
}

func (f jsonFile) add(content []byte) ([]byte, error) {
	d := parseJSON(content)
	for _, entries := range f {
		entries.add(d)
	}
	return []byte(d.bom + d.text), d.err
}

func (f jsonFile) strip(content []byte) ([]byte, error) {
	d := parseJSON(content)
	before := d.text
	for _, entries := range slices.Backward(f) {
		entries.strip(d)
	}
	if d.text == before { // A missing or blank file must not become "{}".
		return content, d.err
	}
	return []byte(d.bom + d.text), d.err
}

func (f jsonFile) inspect(content []byte) (found findings, err error) {
	d := parseJSON(content)
	for _, entries := range f {
		entries.inspect(d, &found)
	}
	return found, d.err
}

// holdsOurs reports whether content has anything of ours, or, if it cannot be
// understood, whether it seems to.
func (p part) holdsOurs(content []byte) bool {
	f, err := p.inspect(content)
	return f.any() || err != nil && strings.Contains(string(content), product)
}
