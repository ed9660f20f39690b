package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/attach"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A saver implements the --save flag, which writes attachments to a folder.
type saver struct {
	dir string
	// clashes has an error for each attachment that was saved under another name, because its own name was taken.
	clashes []error
}

func (s *saver) registerSave(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.dir, "save", "", "write the attachments to the folder `DIR`; no file is overwritten")
}

// save writes e's attachments to the folder. It does nothing if --save was not given.
func (s *saver) save(e *store.Entry) error {
	if s.dir == "" {
		return nil
	}
	files, err := e.Attachments()
	names := map[string]bool{}
	for _, a := range files {
		path, err := attach.Save(s.dir, a.Name, a)
		if err != nil {
			return err
		}
		// If the name was already taken, the command must fail, or a script would go on to read the older file. It is
		// not a failure if the name was taken by another attachment of the same Handoff.
		name := attach.FileName(a.Name)
		if filepath.Base(path) != name && !names[name] {
			s.clashes = append(s.clashes, fmt.Errorf("%s exists already, so the attachment was saved as %s", filepath.Join(s.dir, name), path))
		} else {
			Hint("saved %s", path)
		}
		names[name] = true
	}
	return err
}

// finish returns the command's final error, where err is its result so far. If err is nil, any name clashes become
// the error. Otherwise they are printed as warnings, and err is returned.
func (s *saver) finish(err error) error {
	if err == nil {
		return errors.Join(s.clashes...)
	}
	for _, clash := range s.clashes {
		Warn("%v", clash)
	}
	return err
}
