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

// Shim is the value of [Change.What] for the shim, the script through which pi-xfer's skill wrapper runs this
// binary.
const Shim = "shim"

// InstallInto returns a plan that writes the same four files as pi-xfer's install into o.Into, replacing any
// earlier ones. The plan also writes the shim for pi-xfer's skill wrapper.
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

// shim returns the path for the shim, and a note for the user. The shim goes in the xfer directory, under the file
// name where pi-xfer's wrapper looks for its bundle. If a file that is not ours is already there, the shim gets
// another name.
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

// skillName returns the name for a skill in dir. Hosts want that to be the folder's name, limited to the
// characters that they allow.
func skillName(dir string) string {
	words := strings.FieldsFunc(strings.ToLower(filepath.Base(dir)), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	if name := strings.Join(words, "-"); name != "" && len(name) <= 64 {
		return name
	}
	return product
}
