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

// expand returns the path of an entry's program, with a leading spelling of the home directory expanded.
func (u User) expand(program string) string {
	if first, rest, ok := strings.Cut(program, "/"); ok && slices.Contains(homeSpellings, first) {
		return filepath.Join(u.Home, rest)
	}
	return program
}

// fromHome returns path with the home directory replaced by the string home, so that the entry still works if the
// settings are copied to another machine.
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

// runsUs reports whether program is xfer or xfer-adapterd, under any name.
func (u User) runsUs(program string) bool {
	base := filepath.Base(program)
	return base == "xfer" || strings.Contains(base, product) || resolve(u.expand(program)) == resolve(u.Executable)
}

// An entry is one of our commands, as parsed from a settings file.
type entry struct {
	program   string
	name, dir string
	// wrapper has the words that the user put before the program, and added has the arguments other than our own
	// flags.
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

// over returns c's argv, keeping the wrapper and the extra arguments that the user added to the argv old. home is
// how the file spells the home directory, or "" if the file needs absolute paths.
func (c command) over(old []string, home string) []string {
	e := parseEntry(old, c.subject)
	if c.user.expand(e.program) != c.program || e.program == c.program {
		e.program = c.user.fromHome(c.program, home)
	}
	return slices.Concat(e.wrapper, []string{e.program}, c.args(), e.added)
}

// findings describe our entries in one file.
type findings struct {
	entries []entry
	// whole is true if we wrote the whole file and it runs no command, as with the skill.
	whole bool
	// lacks is true if something essential is missing. dated is true if something is missing that an earlier
	// release did not install.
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
