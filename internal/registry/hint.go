package registry

import "github.com/xferadapterd/xfer-adapterd/internal/child/argv"

// Command returns one of our command lines for the user to type. It has --dir
// unless d is the directory that it would use anyway.
func (d Dir) Command(words ...string) string {
	line := argv.Join(append([]string{"xfer"}, words...)...)
	if usual, _ := Locate(""); usual != d {
		line += " " + argv.Join("--dir", string(d))
	}
	return line
}
