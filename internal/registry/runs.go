package registry

import (
	"encoding/json"
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

const (
	runsFile = "runs.json"
	keptRuns = 50
)

// A Run is the life of one of a name's daemons, in Unix milliseconds. StoppedAt
// is 0 while it runs, and stays so if it is killed.
type Run struct {
	StartedAt int64 `json:"started_at"`
	StoppedAt int64 `json:"stopped_at,omitempty"`
}

// Runs returns the latest runs of name, oldest first.
func (d Dir) Runs(name string) (runs []Run) {
	if data, err := os.ReadFile(d.State(name, runsFile)); err == nil {
		_ = json.Unmarshal(data, &runs) // damage costs only history
	}
	return runs
}

// NoteRun records the run of name's holder. Only the log command would miss it,
// so it is not synced, and a failure is ignored.
func (d Dir) NoteRun(name string, run Run) {
	runs := append(slices.DeleteFunc(d.Runs(name), func(r Run) bool { return r.StartedAt >= run.StartedAt }), run)
	if data, err := json.Marshal(runs[max(0, len(runs)-keptRuns):]); err == nil {
		_ = durable.Replace(d.State(name, runsFile), append(data, '\n'), 0o600)
	}
}
