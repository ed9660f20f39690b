package hosts

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// A Warning is a problem that keeps an install from working, and its fix.
type Warning struct{ Problem, Fix string }

// Check examines a host that has entries of ours. It returns either a fault, which
// means that the install is broken or incomplete, or any lesser warnings.
func (u User) Check(host *Host) (fault *Warning, warnings []Warning) {
	o, _ := u.Installed(host)
	fix := argv.Join(append([]string{product, "install", "--host", host.Name}, o.flags()...)...)
	var missing []string
	var dated, split bool
	for _, p := range u.parts(o) {
		content, err := read(p.path)
		var found findings
		if err == nil {
			found, err = p.inspect(content)
		}
		if err != nil {
			return &Warning{fmt.Sprintf("%s: %v", p.path, err), "fix that file, then run " + fix}, nil
		}
		for _, e := range found.entries {
			if _, err := exec.LookPath(u.expand(e.program)); err != nil {
				return &Warning{fmt.Sprintf("%s runs %q, which is gone", p.path, e.program), fix}, nil
			}
			split = split || e.name != o.Name || e.dir != o.Dir
		}
		dated = dated || found.dated
		if found.lacks {
			missing = append(missing, p.what+" in "+p.path)
		}
	}
	if len(missing) > 0 {
		return &Warning{"missing: " + strings.Join(missing, ", "), fix}, nil
	}
	if dated {
		warnings = append(warnings, Warning{"some hooks or settings are missing, as after an install by an earlier release", fix})
	}
	if split {
		warnings = append(warnings, Warning{"its hooks and its MCP server have different --name or --dir, so they disagree on an agent's name", fix})
	}
	return nil, append(warnings, u.Hindrances(host)...)
}

// Hindrances returns a warning for each of host's own settings that keeps our entries from running.
func (u User) Hindrances(host *Host) []Warning {
	if host.hindrances == nil {
		return nil
	}
	return host.hindrances(u, host.folder(u), Options{Host: host})
}

// switchedOff returns a warning if the JSON file at path has a setting that switches something off.
func switchedOff(what, path string, off field) []Warning {
	if !readJSON(path).has(off) {
		return nil
	}
	key := strings.Join(off.keys, ".")
	return []Warning{{fmt.Sprintf("%s is %s in %s, which switches off %s", key, off.value, path, what), "remove " + key + " from that file"}}
}
