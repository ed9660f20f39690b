package ledger

import (
	"encoding/json"
	"os"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
)

const failedLandingFile = "failed-landing"

// A FailedLanding records the last time that a task's work had a conflict or failed the check of land.
type FailedLanding struct {
	Why string
	// Flags are the user's own --setup and --check, so that a hint can repeat them.
	Flags []string
}

// NoteFailedLanding saves f with a task, in place of any earlier one.
func (l *Ledger) NoteFailedLanding(key task.Key, f FailedLanding) error {
	data, _ := json.Marshal(f)
	return l.WriteFile(key, failedLandingFile, data)
}

// FailedLanding returns what [Ledger.NoteFailedLanding] saved, or nil.
func (l *Ledger) FailedLanding(key task.Key) (f *FailedLanding) {
	data, _ := os.ReadFile(l.TaskPath(key, failedLandingFile))
	_ = json.Unmarshal(data, &f) // Most tasks have no such file.
	return f
}
