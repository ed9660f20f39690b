package registry

import "github.com/xferadapterd/xfer-adapterd/internal/child/argv"

// Command returns an xfer command line for the user to type. It adds --dir unless the command would use d anyway.
func (d Dir) Command(words ...string) string {
	line := argv.Join(append([]string{"xfer"}, words...)...)
	if usual, _ := Locate(""); usual != d {
		line += " " + argv.Join("--dir", string(d))
	}
	return line
}
