package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/attach"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A saver is the flag --save, which writes attachments to a folder.
type saver struct {
	dir string
	// clashes has an error for each attachment whose name another file had.
	clashes []error
}

func (s *saver) registerSave(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.dir, "save", "", "write the attachments to the folder `DIR`; no file is overwritten")
}

// save writes e's attachments, if the flag was given.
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
		// A script would go on to read the older file. Two attachments with one name are no such case.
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

// finish returns the result of a command that has otherwise ended with err.
func (s *saver) finish(err error) error {
	if err == nil {
		return errors.Join(s.clashes...)
	}
	for _, clash := range s.clashes {
		Warn("%v", clash)
	}
	return err
}
