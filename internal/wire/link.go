package wire

// A LinkWord is what the process that holds a link says of a Handoff that came over it.
type LinkWord struct {
	// Name is the link's, with which the Handoff's claim ends.
	Name string `json:"name"`
	// ID identifies the machine at the other end.
	ID string `json:"id,omitempty"`
	// ClockAhead is how many milliseconds our clock is ahead of that machine's.
	ClockAhead int64 `json:"clock_ahead,omitempty"`
	// Vouched says that the far end verified the sender, whose Kind it then gives.
	Vouched bool   `json:"vouched,omitempty"`
	Kind    string `json:"kind,omitempty"`
}
