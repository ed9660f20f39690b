package service

import (
	"path/filepath"
	"slices"
	"strings"
)

// PrivacyFix is the advice to show the user when [Guarded] returns any paths.
const PrivacyFix = "move them elsewhere, or give xfer-adapterd Full Disk Access in System Settings, under Privacy & Security"

// Guarded returns the paths that macOS privacy protection keeps a service from reading without the user's
// permission, even though the shell that installs the service can read them. It returns nil unless format is
// "launchd".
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

// canonical returns path with links resolved, in lower case because macOS ignores case, and with a final slash.
func canonical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	} else if parent := filepath.Dir(path); parent != path {
		path = canonical(parent) + filepath.Base(path)
	}
	return strings.TrimSuffix(strings.ToLower(path), "/") + "/"
}
