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
			if !d.claim.Held() { // Without the socket, receivers could not verify what we send.
				return nil, errors.New("the daemon has lost its socket")
			}
			return d.mailbox.Transport(mail.Route)
		},
	})
}

// noteStranded logs a warning if undelivered mail is left in the outbox when the daemon stops.
func (d *Daemon) noteStranded() {
	if err := outbox.Stranded(d.ledger, d.name); err != nil {
		d.log.Warn(err.Error())
	}
}
