package service

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// StableExecutable returns an absolute path of this binary that is suitable for writing into a service or settings
// file. It prefers a symbolic link to the link's target, because package managers upgrade by pointing the link at
// a new versioned directory. The link can be the one that the binary was run by, or one on PATH. It returns an
// error for a temporary binary built by "go run".
func StableExecutable() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	return stablePath(self, os.Args[0], os.Getenv("PATH"))
}

func stablePath(self, arg0, path string) (string, error) {
	// go run builds in a temporary directory, and later runs from its cache.
	if regexp.MustCompile(`/go-build\d+/b\d+/exe$|/[0-9a-f]{64}-d$`).MatchString(filepath.Dir(self)) {
		return "", errors.New("this binary is a temporary one made by `go run`; run `go install ./cmd/...` and use the installed one")
	}
	selfInfo, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	var candidates []string
	if abs, err := filepath.Abs(arg0); err == nil && strings.Contains(arg0, "/") {
		candidates = append(candidates, abs)
	}
	for _, dir := range filepath.SplitList(path) {
		if filepath.IsAbs(dir) {
			candidates = append(candidates, filepath.Join(dir, filepath.Base(arg0)))
		}
	}
	candidates = slices.DeleteFunc(candidates, func(candidate string) bool {
		info, err := os.Stat(candidate)
		return err != nil || !os.SameFile(info, selfInfo)
	})
	for _, candidate := range candidates {
		if info, err := os.Lstat(candidate); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return candidate, nil
		}
	}
	return append(candidates, self)[0], nil
}
