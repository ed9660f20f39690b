package doctor

import (
	"cmp"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
)

func (x *exam) links() {
	const check = "link"
	for _, name := range x.Dir.Links() {
		s, fix := courier.StatusOf(x.ledger, name), x.Dir.Command("link", "add", name)
		if !s.Connects() {
			fix = "run xfer link list on the other machine, which opens it"
		}
		switch {
		case s.State != courier.StateUp && s.Waiting > 0:
			level := Warning // If the other machine opens the link, it may only be asleep.
			if s.Connects() {
				level = Fault
			}
			x.note(level, check, fix, "messages wait for the link %s (%d): %s", name, s.Waiting, cmp.Or(s.Error, "it is not running"))
		case s.Error != "":
			x.note(Warning, check, fix, "the link %s is down: %s", name, s.Error)
		case s.GaveUp > 0:
			x.note(Warning, check, "see "+courier.LogFile(x.Dir, name), "the link %s gave up on some messages in the last week (%d)", name, s.GaveUp)
		default:
			x.note(OK, check, "", "%s is %s", name, s.State)
		}
	}
}
