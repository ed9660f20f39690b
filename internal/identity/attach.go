package identity

import (
	"encoding/json"
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

const attachmentFile = "attachment.json"

// An Attachment lets one process and its descendants send under a daemon's name. Start and Boot ensure that the
// attachment does not pass to a later process with the same pid.
type Attachment struct {
	Name    string `json:"name"`
	PID     int    `json:"pid"`
	Command string `json:"command"`
	Start   int64  `json:"start"`
	Boot    string `json:"boot"`
}

// Attached returns name's attachment, if its process is still alive.
func Attached(dir registry.Dir, name string) (Attachment, bool) {
	a, ok, _ := attached(dir, name)
	return a, ok
}

func attached(dir registry.Dir, name string) (a Attachment, ok bool, shortage error) {
	if a, shortage = readAttachment(dir.State(name)); a.PID == 0 {
		return Attachment{}, false, shortage
	}
	p, err := readProc(a.PID)
	if err != nil || !a.isOf(p) {
		return Attachment{}, false, retry.Shortage(err)
	}
	return a, true, nil
}

// readAttachment returns the attachment in a state folder. It is zero if there
// is none, or it is from an earlier boot.
func readAttachment(folder string) (a Attachment, shortage error) {
	data, err := os.ReadFile(folder + "/" + attachmentFile)
	if err != nil || json.Unmarshal(data, &a) != nil {
		return Attachment{}, retry.Shortage(err)
	}
	if boot, err := bootID(); err != nil || boot != a.Boot {
		return Attachment{}, retry.Shortage(err)
	}
	return a, nil
}

func (a Attachment) isOf(p proc) bool { return a.PID == p.pid && a.Start == p.start }

// attachments returns the attachments of the processes in l.
func (l lineage) attachments(names registry.Listing) (found []Attachment, shortage error) {
	for _, folder := range names.States {
		a, shortage := readAttachment(folder)
		if shortage != nil {
			return nil, shortage
		}
		if slices.ContainsFunc(l, a.isOf) {
			found = append(found, a)
		}
	}
	return found, nil
}
