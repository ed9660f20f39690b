package registry

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

const (
	linksFolder = "links"
	// LinkSettings is the file whose presence makes a link exist.
	LinkSettings = "link.json"
	// MaxLinkName is the longest allowed name of a link, in bytes.
	MaxLinkName = 32
)

// CheckLinkName returns an error if a link cannot be called name. Capitals are not allowed, because on macOS two
// names that differ only in case would share a folder.
func CheckLinkName(name string) error {
	switch {
	case !handoff.IsPlain(name) || name != strings.ToLower(name) || strings.ContainsAny(name[:1], "._-") || len(name) > MaxLinkName:
		return fmt.Errorf("%q cannot name a link: use up to %d lower-case letters, digits, dots, dashes and underscores, with a letter or digit first", name, MaxLinkName)
	case handoff.Route(name) == handoff.Mesh:
		return fmt.Errorf("%q cannot name a link, since NAME@%[1]s means the Mesh; choose another", name)
	}
	return nil
}

// Link returns a path in the folder of a link. name must have passed [CheckLinkName].
func (d Dir) Link(name string, file ...string) string {
	return filepath.Join(d.join(linksFolder), name, filepath.Join(file...))
}

// LinkSocket returns the path at which the process that holds a link listens.
func (d Dir) LinkSocket(name string) string { return d.Link(name, "sock") }

// IsLink reports whether a link called name exists, up or down.
func (d Dir) IsLink(name string) bool {
	return CheckLinkName(name) == nil && durable.Exists(d.Link(name, LinkSettings))
}

// Links returns the names of the links, in order.
func (d Dir) Links() []string {
	entries, _ := os.ReadDir(d.join(linksFolder)) // most directories have none
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return slices.DeleteFunc(names, func(name string) bool { return !d.IsLink(name) })
}

// EndsInLink reports whether name has the form NAME@LINK, where LINK is an existing link.
func (d Dir) EndsInLink(name string) bool {
	at := strings.LastIndexByte(name, '@')
	return at >= 0 && d.IsLink(name[at+1:])
}
