package store

import "context"

// End returns the end of the log. The next Handoff will be stored at or after that position.
func (in *Inbox) End() (Pos, error) {
	v, err := in.view()
	if err != nil {
		return Pos{}, err
	}
	defer v.close()
	return v.end(), nil
}

// Walk calls visit for every record at or after from, taken or not, oldest
// first. It returns the end of the log as it was when Walk began.
func (in *Inbox) Walk(from Pos, visit func(*Entry) error) (end Pos, err error) {
	v, err := in.view()
	if err != nil {
		return Pos{}, err
	}
	defer v.close()
	return v.end(), v.walk(from, func(l line) error {
		if e := l.parse(); e.Line != nil {
			return visit(e)
		}
		return nil
	})
}

// Watch calls visit for each Handoff that q selects as it arrives, whether or
// not it is taken meanwhile, until ctx ends. It changes nothing.
func (in *Inbox) Watch(ctx context.Context, q Query, visit func(*Entry) error) error {
	place, err := in.CursorAt(q.After)
	if err != nil {
		return err
	}
	return in.Wait(ctx, func() (bool, error) {
		from, _, err := in.Resume(place)
		if err != nil {
			return false, err
		}
		end, err := in.Walk(from, func(e *Entry) error {
			if !q.selects(e) {
				return nil
			}
			return visit(e)
		})
		if err == nil {
			place, err = in.CursorAt(end)
		}
		return false, err
	})
}
