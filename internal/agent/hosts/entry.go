package hosts

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// A command is what one of our entries should run.
type command struct {
	user             User
	program, subject string // such as /bin/xfer and hook
	Options
}

func (u User) server(o Options) command { return command{u, u.Executable, "mcp", o} }

func (u User) hook(o Options) command {
	if u.Short != "" {
		return command{u, u.Short, "hook", o}
	}
	return command{u, u.Executable, "hook", o}
}

// flags returns --name and --dir, where they are given.
func (o Options) flags() (flags []string) {
	if o.Name != "" {
		flags = append(flags, "--name", o.Name)
	}
	if o.Dir != "" {
		flags = append(flags, "--dir", o.Dir)
	}
	return flags
}

func (c command) args() []string {
	return append([]string{c.subject, "--host", c.Host.Name}, c.flags()...)
}

// homeSpellings are the ways in which hosts and shells write the home directory.
var homeSpellings = []string{"$HOME", "${HOME}", "~", "{env:HOME}", "${env:HOME}", "${userHome}"}

// expand returns the path that a program's entry stands for.
func (u User) expand(program string) string {
	if first, rest, ok := strings.Cut(program, "/"); ok && slices.Contains(homeSpellings, first) {
		return filepath.Join(u.Home, rest)
	}
	return program
}

// fromHome returns path with the home directory spelled as home, so that the
// entry also works where the settings are copied to.
func (u User) fromHome(path, home string) string {
	if rest, ok := strings.CutPrefix(path, u.Home+"/"); ok && home != "" {
		return home + "/" + rest
	}
	return path
}

// shellPath is [User.fromHome] for a shell.
func (u User) shellPath(path string) string {
	if rest, ok := strings.CutPrefix(path, u.Home+"/"); ok {
		return `"$HOME"` + argv.Join("/"+rest)
	}
	return argv.Join(path)
}

// runsUs reports whether program is one of our two, under any name.
func (u User) runsUs(program string) bool {
	base := filepath.Base(program)
	return base == "xfer" || strings.Contains(base, product) || resolve(u.expand(program)) == resolve(u.Executable)
}

// An entry is one of ours as a file has it.
type entry struct {
	program   string
	name, dir string
	// wrapper is what the user put before the program, and added what after our own flags.
	wrapper, added []string
}

// parseEntry reads an argv whose program is followed by subject.
func parseEntry(words []string, subject string) (e entry) {
	if len(words) == 0 {
		return e
	}
	at := max(slices.Index(words[1:], subject), 0)
	e.wrapper, e.program = words[:at], words[at]
	var host string
	ours := map[string]*string{"--host": &host, "--name": &e.name, "--dir": &e.dir}
	for i := at + 2; i < len(words); i++ {
		flag, value, joined := strings.Cut(words[i], "=")
		switch target := ours[flag]; {
		case target != nil && joined:
			*target = value
		case target != nil && i+1 < len(words):
			i++
			*target = words[i]
		default:
			e.added = append(e.added, words[i])
		}
	}
	return e
}

// over returns c's argv, with all that the user added to the old one. home is
// how the file may spell the home directory, if it may.
func (c command) over(old []string, home string) []string {
	e := parseEntry(old, c.subject)
	if c.user.expand(e.program) != c.program || e.program == c.program {
		e.program = c.user.fromHome(c.program, home)
	}
	return slices.Concat(e.wrapper, []string{e.program}, c.args(), e.added)
}

// findings are what a file has of ours.
type findings struct {
	entries []entry
	// whole says that a file which runs nothing is ours.
	whole bool
	// lacks says that something essential is missing, and dated that something
	// is which an earlier release did without.
	lacks, dated bool
	allowed      bool
	// additions name what the user added to our entries. They hold no values,
	// which could be secrets.
	additions []string
}

func (f *findings) add(e entry) {
	f.entries = append(f.entries, e)
	if len(e.wrapper) > 0 {
		f.note("a wrapper")
	}
	for _, word := range e.added {
		if flag, _, _ := strings.Cut(word, "="); strings.HasPrefix(flag, "--") && flag != "--wait" {
			f.note(flag)
		}
	}
}

func (f *findings) note(addition string) {
	if !slices.Contains(f.additions, addition) {
		f.additions = append(f.additions, addition)
	}
}

func (f *findings) any() bool { return f.whole || len(f.entries) > 0 }
