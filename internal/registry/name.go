package registry

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

const (
	maxStem     = 64
	maxFileName = 255
	// The Inbox's sibling folder has the longest name of all.
	maxEncoded = maxFileName - len(inboxSuffix+".d")
)

// encode is JavaScript's encodeURIComponent.
func encode(name string) string { return queryToComponent.Replace(url.QueryEscape(name)) }

// queryToComponent covers the characters that url.QueryEscape writes differently.
var queryToComponent = strings.NewReplacer("+", "%20", "%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*")

// decode undoes encode. Text that is not a valid encoding is returned unchanged.
func decode(encoded string) string {
	name, err := url.PathUnescape(encoded)
	if err != nil || !utf8.ValidString(name) {
		return encoded
	}
	return name
}

// stem returns the part of a file name that represents name: the encoded name, or a hash if that is too long.
func stem(name string) string {
	if encoded := encode(name); len(encoded) <= maxStem {
		return encoded
	}
	sum := sha256.Sum256([]byte(name))
	return "+" + hex.EncodeToString(sum[:8])
}

// DefaultName returns the name of a daemon that works in cwd and was given none.
func DefaultName(cwd string) string {
	base := strings.TrimSpace(filepath.Base(cwd))
	if base == "" || base == "/" {
		base = "host"
	}
	return shortened("agent-"+strings.ToValidUTF8(base, "_"), "")
}

// Suffixed returns the name of the nth agent that wants name.
func Suffixed(name string, n int) string { return shortened(name, fmt.Sprint("-", n)) }

// shortened returns name followed by suffix. It cuts name short if the result would be too long for a file name.
func shortened(name, suffix string) string {
	for len(encode(name+suffix)) > maxEncoded {
		_, size := utf8.DecodeLastRuneInString(name)
		name = name[:len(name)-size]
	}
	return name + suffix
}

// CheckPattern checks text that must match exactly one name. It returns an error if text looks like a group, a
// list or a wildcard instead.
func CheckPattern(text string) error {
	switch {
	case strings.HasPrefix(text, "@"):
		return fmt.Errorf("%q is a group or a link, and only a name can match; give each name on its own", text)
	case strings.ContainsAny(text, ",*") || text != strings.TrimSpace(text):
		return fmt.Errorf("%q is not one name; give each name on its own and in full", text)
	}
	return nil
}

// CheckName returns an error if a daemon cannot hold name.
func CheckName(name string) error {
	reserved := []string{"broker", "admin", "settings", "descriptions", "mesh.config", "web-picker", handoff.Anonymous}
	file := name
	if runtime.GOOS == "darwin" {
		file = strings.ToLower(name) // its file names ignore case
	}
	switch {
	case name == "":
		return errors.New("the name is empty")
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return fmt.Errorf("the name %q is not UTF-8 text", name)
	case slices.Contains(reserved, file) || strings.EqualFold(name, handoff.NoticeSender) || strings.HasPrefix(file, ".link."):
		return fmt.Errorf("the name %q is reserved; choose another with --name", name)
	case len(encode(name)) > maxEncoded:
		return fmt.Errorf("the name is too long for a file name: %d bytes when encoded, and the limit is %d; choose a shorter one with --name",
			len(encode(name)), maxEncoded)
	}
	return nil
}
