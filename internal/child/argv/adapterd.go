package argv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// Adapterd returns the path of the xfer-adapterd beside this program, or else of the one on PATH.
func Adapterd() (string, error) {
	self, err := os.Executable()
	if path, missing := exec.LookPath(filepath.Join(filepath.Dir(self), "xfer-adapterd")); err == nil && missing == nil {
		return path, nil
	}
	path, err := exec.LookPath("xfer-adapterd")
	if err != nil {
		return "", errors.New("this needs xfer-adapterd, which is neither beside xfer nor on your PATH; install the two together")
	}
	return path, nil
}
