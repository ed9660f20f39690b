package hosts

import "path/filepath"

// besideSuffix ends the names of the backups that the first release left beside each file. They are moved away,
// because git could commit them there, along with any token in them.
const besideSuffix = ".xfer-backup"

// A backup is the copy of a file as it was before the install.
type backup struct {
	path    string
	content []byte // nil if there is none

	// stored has the current content of the file at path. beside has that of the first release's backup.
	stored, beside Change
}

// backupOf reads the backup of p. Backups are kept in our state folder, under a path that mirrors p's own.
func (u User) backupOf(p part) (b backup, err error) {
	state := u.inVariable("XDG_STATE_HOME", ".local/state")
	b.path = filepath.Join(state.path(product+"/backups"), u.fromHome(p.path, "home"))
	b.stored = Change{Path: b.path, What: "backup", mode: 0o600, root: state.root}
	b.beside = Change{Path: p.path + besideSuffix, What: "backup", root: p.root}
	if b.stored.before, err = read(b.path); err == nil {
		b.beside.before, err = read(b.beside.Path)
	}
	if b.content = b.beside.before; b.content == nil {
		b.content = b.stored.before
	}
	return b, err
}

// become returns the changes that make content the only backup, or that remove every backup if content is nil.
func (b backup) become(content []byte) (changes []Change) {
	if b.stored.after = content; !same(b.stored.before, content) {
		changes = append(changes, b.stored)
	}
	if b.beside.before != nil {
		changes = append(changes, b.beside)
	}
	return changes
}
