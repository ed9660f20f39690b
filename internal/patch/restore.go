package patch

import (
	"os"
)

// This file puts a clone's files back to an earlier state, after a setup or a check has written to them.

// beforeCheck is a note in a clone's .git, with the tree that the files had before a check began.
const beforeCheck = "before-check"

// Restore resets the working files to the state earlier. It skips ignored files unless they are in named, and it
// leaves HEAD and the index alone.
func (c *Checkout) Restore(earlier State, named Files) error {
	tree, err := c.tree(earlier)
	if err != nil {
		return err
	}
	now, err := c.Snapshot(named)
	if err != nil || now.Base == tree {
		return err
	}
	return c.work.do(nil, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
}

// BeginCheck records the snapshot that the files have, so that [Clone.UndoCheck] works even after a crash.
func (k Clone) BeginCheck(now State) error {
	return os.WriteFile(k.note(beforeCheck), []byte(now.Base), 0o600)
}

// UndoCheck undoes what was written since [Clone.BeginCheck], if that was called. named is as for [Checkout.Restore].
func (k Clone) UndoCheck(named Files) error {
	tree, _ := os.ReadFile(k.note(beforeCheck))
	if len(tree) == 0 {
		return nil
	}
	c, err := k.Open()
	if err != nil {
		return err
	}
	defer c.Close()
	if c.Has(string(tree)) { // The check may have run "git gc", which deletes that tree.
		if err := c.Restore(State{Base: string(tree)}, named); err != nil {
			return err
		}
	}
	return os.Remove(k.note(beforeCheck))
}

// TrackIgnored adds to the index those of files that git ignores, as "git add -f" would. They then count as work.
func (k Clone) TrackIgnored(c *Checkout, files Files) error {
	var present []string
	for name, v := range files {
		if v.Exists() {
			present = append(present, name)
		}
	}
	if len(present) == 0 {
		return nil
	}
	ignored, err := c.ignoredAmong(present)
	if err != nil {
		return err
	}
	return k.git.forEach(ignored, "update-index", "--add")
}

// ChangedFiles returns the tracked files whose content differs from the index.
func (k Clone) ChangedFiles() ([]string, error) {
	return k.git.fields("ls-files", "-z", "--modified", "--deduplicate")
}
