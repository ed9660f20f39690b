package hosts

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// A State sums up the install of one host.
type State string

// The states of an install.
const (
	Absent     State = "not-installed"
	Installed  State = "installed"
	Partial    State = "partly-installed"
	BinaryGone State = "binary-gone"
	Unreadable State = "unreadable"
)

// A Warning is something that keeps an install from working, and its cure.
type Warning struct{ Problem, Fix string }

// A Report is the state of one host. Its own Warning is empty for [Absent] and
// [Installed]. Only an [Installed] host has Warnings.
type Report struct {
	Host  *Host
	State State
	Warning
	Warnings []Warning
}

// Check reports on the install of host.
func (u User) Check(host *Host) Report {
	o, installed := u.Installed(host)
	if !installed {
		return Report{Host: host, State: Absent}
	}
	fix := argv.Join(append([]string{product, "install", "--host", host.Name}, o.flags()...)...)
	r := Report{Host: host, State: Installed}
	var missing []string
	var dated, split bool
	for _, p := range u.parts(o) {
		content, err := read(p.path)
		var found findings
		if err == nil {
			found, err = p.inspect(content)
		}
		if err != nil {
			return Report{Host: host, State: Unreadable, Warning: Warning{fmt.Sprintf("%s: %v", p.path, err), "mend that file, then run " + fix}}
		}
		for _, e := range found.entries {
			if _, err := exec.LookPath(u.expand(e.program)); err != nil {
				return Report{Host: host, State: BinaryGone, Warning: Warning{fmt.Sprintf("%s runs %q, which is gone", p.path, e.program), fix}}
			}
			split = split || e.name != o.Name || e.dir != o.Dir
		}
		if dated = dated || found.dated; found.lacks {
			missing = append(missing, p.what+" in "+p.path)
		}
	}
	if len(missing) > 0 {
		return Report{Host: host, State: Partial, Warning: Warning{"missing: " + strings.Join(missing, ", "), fix}}
	}
	if dated {
		r.Warnings = append(r.Warnings, Warning{"some hooks or settings are missing, as after an install by an earlier release", fix})
	}
	if split {
		r.Warnings = append(r.Warnings, Warning{"its hooks and its MCP server have different --name or --dir, so they disagree on an agent's name", fix})
	}
	r.Warnings = append(r.Warnings, u.Hindrances(host)...)
	return r
}

// Hindrances returns what, in host's own settings, keeps our entries from running.
func (u User) Hindrances(host *Host) []Warning {
	if host.hindrances == nil {
		return nil
	}
	return host.hindrances(u, host.folder(u), Options{Host: host})
}

// switchedOff returns a warning if the JSON file at path has a setting that switches something off.
func switchedOff(what, path string, off field) []Warning {
	if !settingIs(path, off) {
		return nil
	}
	key := strings.Join(off.keys, ".")
	return []Warning{{fmt.Sprintf("%s is %s in %s, which switches off %s", key, off.value, path, what), "remove " + key + " from that file"}}
}
