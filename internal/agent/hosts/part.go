package hosts

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// product is the name of our skill and of our MCP server. The name "xfer" belongs to pi-xfer.
const product = "xfer-adapterd"

// setup describes how to install our entries in a host.
type setup struct {
	// programs are the host's commands, and folder returns where it keeps its settings. The host counts as present
	// on this machine if either exists.
	programs []string
	folder   func(User) folder
	// parts returns the files that an install writes to. The skill must come first.
	parts func(User, folder, Options) []part
	// works and next are shown after an install. works lists the features that work, and next says what the user
	// must still do.
	works, next string
	// allowByHand tells the user how to let our tools run without a prompt, for a host where we cannot write that
	// rule.
	allowByHand string
	// asks is true if the host asks the user before it runs our tools, unless a rule allows them.
	asks bool
	// hindrances, if set, returns a warning for each setting of the host that stops a complete install from
	// working.
	hindrances func(User, folder, Options) []Warning
	// expands lists the strings that start a variable expansion in this host's settings, beyond those that
	// validate always rejects.
	expands []string
	// overlay names the host-specific page in text/ that [User.InstallInto] writes, if there is one.
	overlay string
}

// A User is the account whose hosts are set up. Its paths are absolute.
type User struct {
	Home    string
	Environ []string
	// Executable is the binary that our entries run. Uninstalling and checking need it only to recognise entries
	// that run it under a file name or link name that does not contain "xfer-adapterd".
	Executable string
	// Short is the path of the xfer program, if there is one. Hooks run it, because it starts faster.
	Short string
}

// A folder is a directory of settings. root is dir or a directory above it. Uninstalling removes empty directories
// below root, but never root itself.
type folder struct{ dir, root string }

func (u User) inHome(name string) folder { return folder{filepath.Join(u.Home, name), u.Home} }

// inVariable returns the folder that an environment variable names. If the value is not an absolute path, it
// returns fallback in the home directory.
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
	// add returns content with our entries added, or unchanged if it already has them.
	add(content []byte) ([]byte, error)
	// strip returns content without our entries.
	strip(content []byte) ([]byte, error)
	// inspect reports which of our entries content has.
	inspect(content []byte) (findings, error)
}

// A part is one file that an install writes to, with the editor for that file.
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

// holdsOurs reports whether content has any of our entries. If content cannot be parsed, it reports whether
// content mentions our name.
func (p part) holdsOurs(content []byte) bool {
	f, err := p.inspect(content)
	return f.any() || err != nil && strings.Contains(string(content), product)
}
