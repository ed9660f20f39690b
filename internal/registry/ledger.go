package registry

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

const (
	ledgerFolder = "ledger"
	// ledgerMark is a plain file. Earlier releases keep their tasks in a folder of this name, so the file makes
	// them fail with an error instead of starting a second ledger.
	ledgerMark = "tasks"
)

// Ledger returns a path in the ledger's folder.
func (d Dir) Ledger(file ...string) string {
	return filepath.Join(d.join(ledgerFolder), filepath.Join(file...))
}

// HasLedger reports whether the ledger has been created, whether or not it is still there.
func (d Dir) HasLedger() bool {
	info, err := os.Lstat(d.join(ledgerMark))
	return err == nil && info.Mode().IsRegular()
}

// MarkLedger records that the ledger has been created, so that [Dir.HasLedger] is true. It fails if the mark's
// path is already in use.
func (d Dir) MarkLedger(fs durable.FS) error {
	if durable.Exists(d.join(ledgerMark)) {
		return fmt.Errorf("both %s and %s hold tasks, because an earlier release has run here since the upgrade; move the one that you do not want away", d.Ledger(), d.join(ledgerMark))
	}
	return fs.WriteFile(d.join(ledgerMark), []byte("Tasks are kept in ledger/. To use them, upgrade xfer-adapterd.\n"), 0o600)
}
