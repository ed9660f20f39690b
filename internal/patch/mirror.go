package patch

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// Mirror makes dir a checkout of its own, which shares the objects of repository.
// It is in the state that patches lead to from the first one's base, or with none
// at the repository's HEAD. A nil patch is skipped. Of what dir held, only ignored
// files stay.
func Mirror(repository, dir string, patches ...*handoff.Patch) error {
	patches = slices.DeleteFunc(patches, func(p *handoff.Patch) bool { return p == nil })
	source, err := Open(repository)
	if err != nil {
		return err
	}
	defer source.Close()
	commit := source.head
	if len(patches) > 0 {
		commit = cmp.Or(patches[0].Base, commit)
	}
	if err := source.checkOut(dir, commit); err != nil {
		return err
	}
	mirror, err := Open(dir)
	if err != nil {
		return err
	}
	defer mirror.Close()
	for _, p := range patches {
		if _, err := mirror.apply(p, nil, nil); err != nil { // It holds nothing of the user's.
			return err
		}
	}
	return nil
}

func (c *Checkout) checkOut(dir, commit string) error {
	if commit == "" {
		return fmt.Errorf("%s has no commit yet; make one", c.Root)
	}
	if err := cmp.Or(c.need(commit), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	// A new .git each time leaves no lock or half-done merge of a killed worker.
	gitDir, mirror := filepath.Join(dir, ".git"), userGit(dir)
	if err := os.RemoveAll(gitDir); err != nil {
		return err
	}
	if _, err := mirror.run(nil, "init", "--quiet", "--template=", "--object-format="+c.objects.format); err != nil {
		return err
	}
	if err := borrowObjects(gitDir, filepath.Join(c.commonDir, "objects")); err != nil {
		return err
	}
	if shallow, err := os.ReadFile(filepath.Join(c.commonDir, "shallow")); err == nil {
		_ = os.WriteFile(filepath.Join(gitDir, "shallow"), shallow, 0o600) // only git log would miss it
	}
	if _, err := mirror.run(nil, "-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--force", "--detach", commit, "--"); err != nil {
		return err
	}
	_, err := mirror.run(nil, "clean", "--quiet", "-ffd")
	return err
}
