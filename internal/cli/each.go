package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

// reportEach is report for a send to all of a group: a line for each member.
func (f *messageFlags) reportEach(out io.Writer, all mailbox.Sent) (err error) {
	for _, s := range all.Each {
		warnAbout(s.Sent)
		switch {
		case f.asJSON && s.Err != nil:
			err = writeJSON(out, receipt{ID: s.ID, To: s.To.String(), Outcome: s.Outcome, Error: s.Err.Error()})
		case f.asJSON:
			err = writeJSON(out, receipt{ID: s.ID, To: s.To.String(), Outcome: s.Outcome, Sender: s.Label})
		case !f.quiet:
			_, err = fmt.Fprintln(out, inert.Line(cmp.Or(s.ID, "-")), s.Outcome, inert.Line(s.To.String()))
		case s.Err == nil:
			_, err = fmt.Fprintln(out, inert.Line(s.ID))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// afterWait returns how ask --wait ends, given the error that says which members
// of a group were not reached, if any were not. That one decides the status.
func afterWait(waited, unreached error) error {
	if unreached == nil {
		return waited
	}
	if exit, ok := errors.AsType[*Exit](waited); ok {
		waited = exit.Err
	}
	return errors.Join(waited, unreached)
}
