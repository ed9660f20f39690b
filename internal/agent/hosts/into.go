package hosts

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// IntoOptions say what [User.InstallInto] writes. Name and Into are required.
type IntoOptions struct {
	Options
	Into string
	Mesh bool
	Now  time.Time
}

// Shim is the What of the [Change] that writes the shim.
const Shim = "shim"

// InstallInto plans the four files that pi-xfer's install writes, replacing
// any earlier ones, and the shim for pi-xfer's skill wrapper.
func (u User) InstallInto(o IntoOptions) (*Plan, error) {
	if o.Host.overlay == "" {
		return nil, fmt.Errorf("--into is for --host cursor or generic; leave it out to set up %q for this user", o.Host)
	}
	if err := u.validate(o.Options); err != nil {
		return nil, err
	}
	into, err := filepath.Abs(o.Into)
	if err != nil {
		return nil, err
	}
	launch := argv.Join(command{u, u.Executable, "up", o.Options}.over(nil, "")...)
	if o.Mesh {
		launch += " --mesh"
	}
	flags := argv.Join(o.flags()...)
	values := []string{"{{SKILL}}", skillName(into), "{{BINARY}}", argv.Join(u.Executable),
		"{{HOST}}", o.Host.Name, "{{LAUNCH_COMMAND}}", launch, "{{FLAGS}}", flags}
	agent, err := json.MarshalIndent(agentFile{o.Host.Name, o.Name, launch, o.Now.UTC().Format("2006-01-02T15:04:05.000Z")}, "", "  ")
	if err != nil {
		return nil, err
	}
	overlay := o.Host.overlay
	shim, note := u.shim(o.Dir)
	plan := &Plan{Notes: []string{note}, Changes: []Change{
		{Path: filepath.Join(into, "SKILL.md"), What: "skill", after: fill("SKILL.md", append(values, "{{SETUP}}", string(fill("setup.md", values...)))...)},
		{Path: filepath.Join(into, "install.md"), What: "skill", after: fill("install.md", values...)},
		{Path: filepath.Join(into, overlay), What: "skill", after: fill(overlay, values...)},
		{Path: filepath.Join(into, ".xfer-agent.json"), What: "skill", after: append(agent, '\n')},
		{Path: shim, What: Shim, after: fill("shim.cjs", "__BINARY__", string(encode(u.Executable)))},
	}}
	for i := range plan.Changes {
		c := &plan.Changes[i]
		c.mode = 0o644
		if c.before, err = read(c.Path); err != nil {
			return nil, fmt.Errorf("%s: %w; nothing was changed", c.Path, err)
		}
	}
	return plan, nil
}

// agentFile is pi-xfer's .xfer-agent.json.
type agentFile struct {
	Host          string `json:"host"`
	Name          string `json:"name"`
	LaunchCommand string `json:"launchCommand"`
	GeneratedAt   string `json:"generatedAt"`
}

// shim returns where the shim goes: in the xfer directory, under the name by
// which pi-xfer's wrapper looks for its bundle, unless that bundle is there.
func (u User) shim(dir string) (path, note string) {
	searched := cmp.Or(argv.Getenv(u.Environ, "XFER_DIR"), filepath.Join(u.Home, ".pi", "xfer"))
	found := filepath.Join(searched, "xfer-adapterd.cjs")
	path = filepath.Join(cmp.Or(dir, searched), "xfer-adapterd.cjs")
	if content, err := read(path); err != nil || content != nil && !bytes.Contains(content, []byte(marker)) {
		note = path + " is not ours, and stays. "
		path = filepath.Join(filepath.Dir(path), "xfer-adapterd-shim.cjs")
	}
	if path == found {
		return path, inert.Line("pi-xfer's skill wrapper finds this binary through " + path + ". Delete that file to go back to pi-xfer's daemon.")
	}
	return path, inert.Line(note + "To make pi-xfer's skill wrapper run this binary: export XFER_BUNDLE=" + argv.Join(path))
}

// skillName returns the folder's name, which hosts want a skill to have, in
// the letters that they allow.
func skillName(dir string) string {
	words := strings.FieldsFunc(strings.ToLower(filepath.Base(dir)), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	if name := strings.Join(words, "-"); name != "" && len(name) <= 64 {
		return name
	}
	return product
}
