package host

import (
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// append stores a Handoff that has its label.
func (d *Daemon) append(record *store.Record) (duplicate bool, err error) {
	defer d.noteDeadline(record)
	if d.options.Once {
		return d.appendOnce(record)
	}
	return d.writer.Append(record)
}

func (d *Daemon) appendOnce(record *store.Record) (duplicate bool, err error) {
	d.once.Lock()
	defer d.once.Unlock()
	select {
	case <-d.stored:
		return false, local.ErrStopping
	default:
	}
	if duplicate, err = d.writer.Append(record); err == nil && !duplicate {
		close(d.stored)
	}
	return duplicate, err
}
