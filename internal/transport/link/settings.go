package link

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// Settings are the saved configuration of a link. If neither SSH nor Command is set, the far end opens the
// link.
type Settings struct {
	Name string `json:"-"`
	// ID identifies the link. The end that connects chooses it once.
	ID string `json:"id"`
	// Allow lists the names that the far end may reach. See [Settings.Allows].
	Allow []string `json:"allow,omitempty"`

	Command argv.Command `json:"command,omitempty"`

	// SSH is the destination for ssh. The other fields of this group apply only if it is set.
	SSH        string `json:"ssh,omitempty"`
	SSHConfig  string `json:"ssh_config,omitempty"`
	Peer       string `json:"peer,omitempty"`
	FarProgram string `json:"far_program,omitempty"`
	FarDir     string `json:"far_dir,omitempty"`
	// Direct keeps ssh from using a master connection. It applies to one attempt, and is not saved.
	Direct bool `json:"-"`
}

// Load returns the link that is saved in dir under name.
func Load(dir registry.Dir, name string) (Settings, error) {
	s := Settings{Name: name}
	if !dir.IsLink(name) {
		return s, fmt.Errorf("there is no link %q; see: %s", name, dir.Command("link", "list"))
	}
	path := dir.Link(name, registry.LinkSettings)
	data, err := os.ReadFile(path)
	if err != nil {
		return s, err
	}
	if err := json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\uFEFF")), &s); err != nil {
		return s, fmt.Errorf("%s is damaged (%w); add the link again", path, err)
	}
	return s, s.Check(dir)
}

// Save checks s and writes it to dir, which creates the link or replaces its settings.
func (s Settings) Save(dir registry.Dir) error {
	if err := s.Check(dir); err != nil {
		return err
	}
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	if err := durable.MkdirAll(dir.Link(s.Name)); err != nil {
		return err
	}
	return durable.WriteFile(dir.Link(s.Name, registry.LinkSettings), append(data, '\n'), 0o600)
}

// Check returns an error if s could not work in dir.
func (s Settings) Check(dir registry.Dir) error {
	if err := cmp.Or(registry.CheckLinkName(s.Name), registry.CheckSocketPath(dir.LinkSocket(s.Name))); err != nil {
		return err
	}
	for _, name := range s.Allow {
		if err := cmp.Or(registry.CheckName(name), registry.CheckPattern(name)); err != nil && name != everyName {
			return fmt.Errorf("--allow: %w", err)
		}
	}
	// The far account's shell may be fish or csh, which interpret these characters even inside quotes.
	unsafe := func(r rune) bool { return r == '\\' || r == '!' || unicode.IsControl(r) }
	switch {
	case s.SSH == "":
		return nil
	case strings.HasPrefix(s.SSH, "-") || strings.ContainsFunc(s.SSH, unicode.IsControl):
		return fmt.Errorf("--ssh takes a destination such as me@box or ssh://me@box:2222, not %q; put options in ~/.ssh/config, or in a file for --ssh-config", s.SSH)
	case strings.ContainsFunc(s.FarProgram+s.FarDir, unsafe):
		return errors.New("--far-program and --far-dir cannot hold a backslash, a ! or a control character; use --command instead")
	}
	if err := registry.CheckLinkName(s.Peer); err != nil {
		return fmt.Errorf("--peer: %w", err)
	}
	return nil
}

// Connects reports whether this end opens the link.
func (s Settings) Connects() bool { return s.SSH != "" || len(s.Command) > 0 }

// everyName is the entry in Allow that matches all names.
const everyName = "*"

// Allows reports whether the far end may see the given local name and send to it. If Allow is empty, the end
// that opens the link allows no name. The other end then allows all names, since anyone who can log in there
// has a shell anyway.
func (s Settings) Allows(name string) bool {
	return (len(s.Allow) == 0 && !s.Connects()) || slices.Contains(s.Allow, everyName) || slices.Contains(s.Allow, name)
}

// sshOptions turn off prompts, and the features that a user's ssh config may set up for interactive logins.
var sshOptions = []string{
	"BatchMode=yes", "ConnectTimeout=20", "ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no",
	// We may use a master connection that the user has opened, but never become one:
	// the user's own sessions would end with the link.
	"ControlMaster=no",
	// QUIET would hide why a login failed.
	"LogLevel=INFO",
	// OpenSSH before 8.7 lacks the last three options. Our IgnoreUnknown replaces the one in the user's
	// config, so it is "*" to cover the user's options too.
	"IgnoreUnknown=*", "SessionType=default", "StdinNull=no", "ForkAfterAuthentication=no",
}

// argv returns the command whose stdin and stdout are the link.
func (s Settings) argv() argv.Command {
	if s.SSH == "" {
		return s.Command
	}
	words := []string{"ssh", "-T", "-a", "-x", "-e", "none"} // no terminal, agent, X11 or escape character
	for _, option := range sshOptions {
		words = append(words, "-o", option)
	}
	if s.Direct {
		words = append(words, "-o", "ControlPath=none")
	}
	if s.SSHConfig != "" {
		words = append(words, "-F", s.SSHConfig)
	}
	far := []string{fromHome(cmp.Or(s.FarProgram, "xfer-adapterd")), "link", "serve", "--peer", s.Peer}
	if s.FarDir != "" {
		far = append(far, "--dir", fromHome(s.FarDir))
	}
	return append(words, "--", s.SSH, argv.Join(far...))
}

// fromHome rewrites a path that starts with "~/" or "-" to start with "./", so that it still works when
// quoted and is not mistaken for an option. sshd starts a command in the home directory.
func fromHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok || strings.HasPrefix(path, "-") {
		return "./" + rest
	}
	return path
}
