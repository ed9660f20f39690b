package service

import (
	"path/filepath"
	"slices"
	"strings"
)

// PrivacyFix is what to do about [Guarded] folders.
const PrivacyFix = "move them elsewhere, or give xfer-adapterd Full Disk Access in System Settings, under Privacy & Security"

// Guarded returns those of paths that a service cannot read without a grant, though
// the shell that installs it can. Only macOS, whose format is "launchd", has such.
func Guarded(format, home string, paths ...string) (guarded []string) {
	if format != "launchd" {
		return nil
	}
	for _, path := range paths {
		inside := func(folder string) bool {
			return strings.HasPrefix(canonical(path), canonical(filepath.Join(home, folder)))
		}
		if filepath.IsAbs(path) && !slices.Contains(guarded, path) &&
			slices.ContainsFunc([]string{"Desktop", "Documents", "Downloads", "Library/Mobile Documents"}, inside) {
			guarded = append(guarded, path)
		}
	}
	return guarded
}

// canonical spells a path one way, as macOS ignores letter case. It ends in a slash.
func canonical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	} else if parent := filepath.Dir(path); parent != path {
		path = canonical(parent) + filepath.Base(path)
	}
	return strings.TrimSuffix(strings.ToLower(path), "/") + "/"
}
