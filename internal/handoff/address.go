package handoff

import "strings"

// A Route says how a name is reached: on this machine, over the Mesh, or over a link. A link's
// Route is the link's name.
type Route string

// The routes that always exist.
const (
	Local Route = ""
	Mesh  Route = "mesh"
)

// An Address says where a Handoff goes, or where it came from.
type Address struct {
	Name  string `json:"name"`
	Route Route  `json:"route,omitempty"`
	// Group is true if Name is the name of a group.
	Group bool `json:"group,omitempty"`
}

// ParseAddress parses name, name@mesh, name@link or @group. A name may itself contain an @, so a suffix counts as a
// route only if it is "mesh" or if isLink returns true for it. isLink may be nil.
func ParseAddress(text string, isLink func(string) bool) Address {
	at := strings.LastIndexByte(text, '@')
	switch suffix := text[at+1:]; {
	case at < 0 || suffix == "":
	case at == 0:
		return Address{Name: suffix, Group: true}
	case Route(suffix) == Mesh || isLink != nil && isLink(suffix):
		return Address{Name: text[:at], Route: Route(suffix)}
	}
	return Address{Name: text}
}

// Here reports whether a is a name in this machine's directory, and not a group.
func (a Address) Here() bool { return a.Route == Local && !a.Group }

// OverLink reports whether a is a name at the other end of a link.
func (a Address) OverLink() bool { return a.Route != Local && a.Route != Mesh }

// String returns a in the form that a user types.
func (a Address) String() string {
	switch {
	case a.Group:
		return "@" + a.Name
	case a.Route != Local:
		return a.Name + "@" + string(a.Route)
	}
	return a.Name
}

// SameMachine reports whether a and b are known to be on one machine. Any two names on the
// Mesh may be on different ones.
func (a Address) SameMachine(b Address) bool {
	return a.Route == b.Route && (a.Route != Mesh || a.Name == b.Name)
}
