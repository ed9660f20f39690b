// Package registry manages the xfer directory, in which peers find each other. It maps each name to its files,
// lists and dials the processes that hold names, and lets a process claim a name. Start with [Dir] in dir.go and
// [Dir.Claim] in claim.go.
package registry

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	socketSuffix   = ".sock"
	metadataSuffix = ".json"
	inboxSuffix    = ".inbox.jsonl"
	// pi treats every *.sock file as a peer and deletes stale *.json files, so our own files use other suffixes.
	lockSuffix  = ".lock"
	stateSuffix = ".state"
)

// A Dir is the absolute path of an xfer directory.
type Dir string

// Locate returns the directory that flag names, else XFER_DIR, else ~/.pi/xfer.
func Locate(flag string) (Dir, error) {
	path := cmp.Or(flag, os.Getenv("XFER_DIR"))
	if path == "" {
		return Default()
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok { // no shell expands --dir=~/x, or a link's command
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = filepath.Join(home, rest)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if usual, _ := Default(); Dir(path) != usual && Dir(path).isForeign() {
		return "", fmt.Errorf("%s holds files, and none of ours; --dir and XFER_DIR name the folder for sockets and Inboxes, not a project, "+
			"so leave them out, or name a new folder such as %s", path, filepath.Join(path, ".xfer"))
	}
	return Dir(path), nil
}

// isForeign reports whether d has entries, but none that we or pi-xfer would have made. Such a folder is probably
// a project that was given by mistake.
func (d Dir) isForeign() (foreign bool) {
	dir, err := os.OpenFile(string(d), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	for { // Every command runs this, so stop at the first entry that is ours.
		files, err := dir.Readdirnames(32)
		for _, file := range files {
			if d.isOurs(file) {
				return false
			}
			foreign = foreign || (file != "lost+found" && file != ".DS_Store")
		}
		if err != nil {
			return foreign
		}
	}
}

func (d Dir) isOurs(file string) bool {
	switch ext := filepath.Ext(file); {
	case ext == socketSuffix, ext == stateSuffix, strings.Contains(file, inboxSuffix), strings.HasPrefix(file, ".link."),
		slices.Contains([]string{"mesh.config.json", "broker.json", "descriptions.json", "xfer-adapterd.cjs"}, file):
		return true
	case ext == lockSuffix: // Ours are empty, unlike a project's Cargo.lock.
		info, err := os.Lstat(d.join(file))
		return err == nil && info.Size() == 0
	case file == linksFolder, file == groupsFolder, file == ledgerFolder: // A project may have these too, but not private ones.
		info, err := os.Lstat(d.join(file))
		return err == nil && info.IsDir() && info.Mode().Perm() == 0o700
	}
	return false
}

// Default returns the directory that pi uses.
func Default() (Dir, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; pass --dir or set XFER_DIR", err)
	}
	return DefaultIn(home), nil
}

// DefaultIn is like [Default], given the home directory.
func DefaultIn(home string) Dir { return Dir(filepath.Join(home, ".pi", "xfer")) }

// Socket returns the path at which the holder of name listens.
func (d Dir) Socket(name string) string { return d.join(stem(name) + socketSuffix) }

// Inbox returns the path of name's Inbox.
func (d Dir) Inbox(name string) string { return d.join(encode(name) + inboxSuffix) }

// State returns a path in the folder that name's daemon keeps between runs.
func (d Dir) State(name string, file ...string) string {
	return filepath.Join(d.join(stem(name)+stateSuffix), filepath.Join(file...))
}

// A Listing holds the paths of a directory's sockets, dead or alive, and of its state folders.
type Listing struct {
	Dir             Dir
	Sockets, States []string
}

// List reads the directory. It runs in every send and hook, so it sorts only
// what it returns, where os.ReadDir would sort every entry.
func (d Dir) List() (Listing, error) {
	l := Listing{Dir: d}
	dir, err := os.OpenFile(string(d), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return l, err
	}
	defer dir.Close()
	files, err := dir.Readdirnames(0)
	for _, file := range files {
		switch filepath.Ext(file) {
		case socketSuffix:
			l.Sockets = append(l.Sockets, d.join(file))
		case stateSuffix:
			l.States = append(l.States, d.join(file))
		}
	}
	slices.Sort(l.Sockets)
	slices.Sort(l.States)
	return l, err
}

// States returns the path of file in every name's state folder.
func (d Dir) States(file string) []string {
	l, _ := d.List()
	for i, folder := range l.States {
		l.States[i] = filepath.Join(folder, file)
	}
	return l.States
}

// InboxNames returns the names that have an Inbox.
func (d Dir) InboxNames() []string {
	var names []string
	for _, encoded := range d.stems(inboxSuffix, inboxSuffix+".d") {
		names = append(names, decode(encoded))
	}
	return names
}

func (d Dir) join(file string) string { return string(d) + "/" + file }

// stems returns the names of the entries that end in one of the suffixes, with the suffix removed and without
// duplicates. It returns none if the directory cannot be read.
func (d Dir) stems(suffixes ...string) []string {
	entries, _ := os.ReadDir(string(d))
	var found []string
	seen := map[string]bool{}
	for _, entry := range entries {
		for _, suffix := range suffixes {
			if s, ok := strings.CutSuffix(entry.Name(), suffix); ok && !seen[s] {
				found, seen[s] = append(found, s), true
			}
		}
	}
	return found
}
