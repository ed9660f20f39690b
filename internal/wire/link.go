package wire

// A LinkWord describes where a Handoff from another machine came from. The process that holds the link adds
// it to the frame.
type LinkWord struct {
	// Name is the link's name. The sender's claimed name ends with "@" and this name.
	Name string `json:"name"`
	// ID identifies the machine at the other end.
	ID string `json:"id,omitempty"`
	// ClockAhead is how many milliseconds our clock is ahead of that machine's.
	ClockAhead int64 `json:"clock_ahead,omitempty"`
	// Vouched is true if the far end verified the sender. Kind is then the sender's kind of holder.
	Vouched bool   `json:"vouched,omitempty"`
	Kind    string `json:"kind,omitempty"`
}
