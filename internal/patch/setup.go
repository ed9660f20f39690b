package patch

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
)

// This file keeps what a setup has written out of a worker's changes, where comparing the files is not enough.

// setupNote is the note in a clone's .git that holds its setupFacts.
const setupNote = "after-setup.json"

type setupFacts struct {
	// Ignored lists the ignored files and folders.
	Ignored []string
	// Secret lists the files to which the setup has added a secret.
	Secret []string
	// Inner has a fingerprint of each inner repository that the setup has made or changed.
	Inner map[string]fingerprint
}

// NoteSetup records what [Clone.ExcludeSetup] needs. inner lists the inner repositories that have changed. written has
// the files that a setup may have written, as they are at the start of the work.
func (k Clone) NoteSetup(inner []string, written Files) (err error) {
	facts := setupFacts{Inner: map[string]fingerprint{}}
	if facts.Ignored, err = k.git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"); err != nil {
		return err
	}
	for _, name := range inner {
		facts.Inner[name] = k.fingerprint(name)
	}
	for name, v := range written {
		if content, _ := os.ReadFile(filepath.Join(k.Root, name)); v.Exists() && v.Mode != handoff.Symlink && secret.InFile("", content) {
			facts.Secret = append(facts.Secret, name)
		}
	}
	data, _ := json.Marshal(facts)
	return os.WriteFile(k.note(setupNote), data, 0o600)
}

// A fingerprint has two hashes of an inner repository. Tracked covers its commit and the changes to its tracked files,
// and New the names of its untracked files.
type fingerprint struct{ Tracked, New string }

func (k Clone) fingerprint(name string) fingerprint {
	dir := filepath.Join(k.Root, name)
	inner := userGit(dir).with("GIT_DIR="+filepath.Join(dir, ".git"), "GIT_WORK_TREE="+dir)
	diff, _ := inner.run(nil, "diff", "--binary", "--no-ext-diff", "HEAD", "--") // A broken one has no changes to lose.
	untracked, _ := inner.run(nil, "ls-files", "-z", "--others", "--exclude-standard")
	return fingerprint{handoff.HashDocument(inner.commit("HEAD") + string(diff)), handoff.HashDocument(string(untracked))}
}

// Excluded is what [Clone.ExcludeSetup] has dropped, and the caller must still deal with.
type Excluded struct {
	// Exposed lists the files that were ignored until the worker changed a .gitignore, and that the worker has not
	// written. A setup often copies secrets into such files.
	Exposed []string
	// NewInInner is true if an inner repository has new files. They are most likely build output, but may be work.
	NewInInner bool
}

// ExcludeSetup removes from found what a setup has made, as [Clone.NoteSetup] recorded it:
//
//   - It drops an inner repository whose tracked files have not changed since.
//   - It withholds a file to which the setup added a secret, because a patch carries the earlier version too.
//   - It drops the files that a change to a .gitignore has exposed.
func (k Clone) ExcludeSetup(c *Checkout, found *Changes) (x Excluded, err error) {
	var facts setupFacts
	data, _ := os.ReadFile(k.note(setupNote))
	noted, _ := os.Stat(k.note(setupNote))
	if noted == nil { // There was no setup.
		return x, nil
	}
	if err := json.Unmarshal(data, &facts); err != nil {
		return x, err
	}
	found.Inner = slices.DeleteFunc(found.Inner, func(name string) bool {
		before, now := facts.Inner[name], k.fingerprint(name)
		x.NewInInner = x.NewInInner || before.New != now.New
		return before.Tracked == now.Tracked
	})
	found.Withheld, _ = found.Withheld.Then(found.Sent.Only(func(name string) bool { return slices.Contains(facts.Secret, name) }))

	changed := found.Sent.After.Paths()
	if slices.ContainsFunc(changed, func(name string) bool { return path.Base(name) == ".gitignore" }) {
		// A file that is still ignored can only be here because of "git add -f".
		forced, err := c.ignoredAmong(changed)
		if err != nil {
			return x, err
		}
		x.Exposed = slices.DeleteFunc(changed, func(name string) bool {
			covers := func(entry string) bool {
				return entry == name || (strings.HasSuffix(entry, "/") && strings.HasPrefix(name, entry))
			}
			return found.Sent.Before[name].Exists() || c.ModifiedAfter(name, noted.ModTime()) || slices.Contains(forced, name) || !slices.ContainsFunc(facts.Ignored, covers)
		})
	}
	found.Sent = found.Sent.Only(func(name string) bool {
		_, isExposed := slices.BinarySearch(x.Exposed, name)
		return !isExposed && !slices.Contains(facts.Secret, name)
	})
	return x, nil
}
