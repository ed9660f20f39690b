package hosts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// Options say what to install. Dir must be absolute. Name and Dir are written into our entries only if they are
// not empty.
type Options struct {
	Host *Host
	Name string
	Dir  string
	// Allow adds the host's rule that lets our tools run without asking the user.
	Allow bool
}

// Has reports whether host is on this machine.
func (u User) Has(host *Host) bool {
	_, err := os.Stat(host.folder(u).dir)
	return err == nil || slices.ContainsFunc(host.programs, func(program string) bool {
		_, err := exec.LookPath(program)
		return err == nil
	})
}

// Installed returns the options with which host is installed, and whether it is.
func (u User) Installed(host *Host) (o Options, installed bool) {
	o.Host = host
	for _, p := range slices.Backward(u.parts(o)[1:]) { // Skip the skill, which another host may have installed.
		content, _ := read(p.path)
		found, _ := p.inspect(content)
		if len(found.entries) > 0 {
			o.Name, o.Dir = found.entries[0].name, found.entries[0].dir
		}
		o.Allow, installed = o.Allow || found.allowed, installed || p.holdsOurs(content)
	}
	return o, installed
}

// InstalledHosts returns the hosts that have entries of ours.
func (u User) InstalledHosts() []*Host {
	return slices.DeleteFunc(All(), func(host *Host) bool {
		_, installed := u.Installed(host)
		return !installed
	})
}

func errNoSettings(host *Host) error {
	return fmt.Errorf("host %q has no settings to change; pass --host %s, or install into a folder with --into DIR", host, strings.Join(Names(), ", "))
}

// Install returns a plan that installs the skill, the MCP server and the hooks for one host. It writes nothing;
// see [Plan.Apply]. It fails if any of the host's files cannot be read or parsed.
func (u User) Install(o Options) (*Plan, error) {
	if o.Host.parts == nil {
		return nil, errNoSettings(o.Host)
	}
	if err := u.validate(o); err != nil {
		return nil, err
	}
	old, _ := u.Installed(o.Host)
	o.Allow = o.Allow || old.Allow
	plan := &Plan{Notes: notes(o, old)}
	for _, p := range u.parts(o) {
		if err := u.install(p, plan); err != nil {
			return nil, p.refusal(err)
		}
	}
	return plan, nil
}

func notes(o, old Options) []string {
	host := o.Host
	notes := []string{host.Title + ": " + host.works, host.next}
	switch {
	case host.allowByHand != "":
		notes = append(notes, host.allowByHand)
	case host.asks && !o.Allow:
		notes = append(notes, "It asks before it runs our tools, so a woken agent would stop at that dialog. To skip the dialog, install with --allow.")
	}
	if old.Name != "" && o.Name == "" || old.Dir != "" && o.Dir == "" {
		notes = append(notes, inert.Line("The entries no longer have "+strings.Join(old.flags(), " ")+". To keep those flags, install again with them."))
	}
	return notes
}

// Uninstall returns a plan that removes what [User.Install] added for host. It writes nothing.
func (u User) Uninstall(host *Host) (*Plan, error) {
	if host.parts == nil {
		return nil, errNoSettings(host)
	}
	o, _ := u.Installed(host)
	parts := u.parts(o)
	plan := &Plan{}
	if other := u.sharer(host, parts[0]); other != nil {
		plan.Notes = append(plan.Notes, fmt.Sprintf("%s stays, because %s uses it.", inert.Line(parts[0].path), other))
		parts = parts[1:]
	}
	if host == Codex {
		plan.Notes = append(plan.Notes, codexMovedHooks(u, o)...)
	}
	for _, p := range parts {
		if err := u.uninstall(p, plan); err != nil {
			return nil, p.refusal(err)
		}
	}
	return plan, nil
}

func (u User) validate(o Options) error {
	if !filepath.IsAbs(u.Executable) || o.Dir != "" && !filepath.IsAbs(o.Dir) {
		return fmt.Errorf("the binary %q and the directory %q must be absolute paths", u.Executable, o.Dir)
	}
	for _, value := range []string{u.Executable, o.Name, o.Dir} {
		if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
			return fmt.Errorf("%q has control characters or invalid UTF-8; choose another name or path", value)
		}
		// Hosts expand these in their settings, and offer no escape.
		for _, opener := range append([]string{"${", "{env:", "{file:"}, o.Host.expands...) {
			if strings.Contains(value, opener) {
				return fmt.Errorf("a host would expand the %q in %q; choose another name or path", opener, value)
			}
		}
	}
	return nil
}

// sharer returns another installed host that reads the same skill file, if there is one.
func (u User) sharer(host *Host, skill part) *Host {
	for _, other := range u.InstalledHosts() {
		if other != host && resolve(u.parts(Options{Host: other})[0].path) == resolve(skill.path) {
			return other
		}
	}
	return nil
}

func (p part) refusal(err error) error {
	return fmt.Errorf("%s: %w; nothing was changed, so fix that file and run the command again", p.path, err)
}

func (u User) install(p part, plan *Plan) error {
	before, err := read(p.path)
	if err != nil {
		return err
	}
	after, err := p.add(before)
	if err != nil {
		return err
	}
	if !same(before, after) && readOnly(p.path) {
		entries, err := p.add(nil)
		plan.ByHand += fmt.Sprintf("%s is read-only. Add this to it by hand:\n%s", inert.Line(p.path), entries)
		return err
	}
	b, err := u.backupOf(p)
	if err != nil {
		return err
	}
	kept := b.content
	// A second install must not replace the backup that was made before the first install.
	if before != nil && !same(before, after) && (!p.holdsOurs(before) || !p.onlyOursAdded(kept, before)) {
		kept = before
	}
	plan.Changes = append(append(plan.Changes, b.become(kept)...), Change{Path: p.path, What: p.what, before: before, after: after, mode: 0o600})
	return nil
}

func (u User) uninstall(p part, plan *Plan) error {
	before, err := read(p.path)
	if err != nil || before == nil {
		return err
	}
	after, err := p.strip(before)
	if err != nil || same(before, after) {
		return err
	}
	if readOnly(p.path) {
		plan.ByHand += fmt.Sprintf("%s is read-only. Remove the entries that run %s from it by hand.\n", inert.Line(p.path), product)
		return nil
	}
	b, err := u.backupOf(p)
	if err != nil {
		return err
	}
	after = p.original(b.content, before, after)
	kept := b.content
	if found, _ := p.inspect(before); len(found.additions) > 0 {
		kept = before
		plan.Notes = append(plan.Notes, inert.Line(fmt.Sprintf("What you added to our entries in %s was removed too: %s. %s is the file as it was.",
			p.path, strings.Join(found.additions, ", "), b.path)))
	} else if same(kept, after) {
		kept = nil
	} else if kept != nil {
		plan.Notes = append(plan.Notes, inert.Line(b.path+" is an older copy of "+p.path+"; delete it when you like."))
	}
	// Write a backup before the file changes, and remove a backup only after the file has changed.
	change := []Change{{Path: p.path, What: p.what, before: before, after: after, root: p.root}}
	if kept == nil {
		plan.Changes = slices.Concat(plan.Changes, change, b.become(nil))
	} else {
		plan.Changes = slices.Concat(plan.Changes, b.become(kept), change)
	}
	return nil
}

// original returns the content that a file should have after an uninstall. stripped is current without our
// entries, but stripping cannot tell whether the file, or an empty section of it, existed before the install. The
// backup shows that, so original uses the backup unless someone has edited the file since.
func (p part) original(backup, current, stripped []byte) []byte {
	if !p.onlyOursAdded(backup, current) {
		return stripped
	}
	if p.holdsOurs(backup) {
		backup, _ = p.strip(backup) // onlyOursAdded has just parsed the backup without an error.
	}
	if _, err := os.Readlink(p.path); backup == nil && err == nil {
		return stripped
	}
	return backup
}

// onlyOursAdded reports whether current differs from original only by what an install adds.
func (p part) onlyOursAdded(original, current []byte) bool {
	cycled := func(content []byte) ([]byte, error) {
		installed, err := p.add(content)
		if err != nil {
			return nil, err
		}
		return p.strip(installed)
	}
	want, wantErr := cycled(original)
	got, gotErr := cycled(current)
	return wantErr == nil && gotErr == nil && same(got, want)
}
