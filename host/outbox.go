package host

import (
	"errors"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

func (d *Daemon) startOutbox() *outbox.Outbox {
	return outbox.Start(outbox.Options{
		Ledger: d.ledger, Queue: ledger.NameQueue(d.name), LongestPause: 2 * time.Second, Log: d.log,
		Transport: func(mail *ledger.Mail) (transport.Transport, error) {
			if !d.claim.Held() { // What we sent would arrive unverified.
				return nil, errors.New("the daemon has lost its socket")
			}
			return d.mailbox.Transport(mail.Route)
		},
	})
}

// noteStranded warns of kept mail that stays behind as the daemon stops.
func (d *Daemon) noteStranded() {
	if err := outbox.Stranded(d.ledger, d.name); err != nil {
		d.log.Warn(err.Error())
	}
}
