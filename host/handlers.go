package host

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/host/internal/dispatch"
	"github.com/xferadapterd/xfer-adapterd/host/internal/supervisor"
	"github.com/xferadapterd/xfer-adapterd/internal/check"
	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func (d *Daemon) handlers(c *config.Config) []dispatch.Handler {
	var handlers []dispatch.Handler
	for _, h := range d.ownHandlers(c) {
		handlers = append(handlers, d.handler(h, d.dir.State(d.name, "handlers", h.Name)))
	}
	if d.options.OnHandoff == "" {
		return handlers
	}
	if d.hook == nil { // it is not in the file, so it runs on through a reload
		d.hook = &dispatch.Hook{
			Line: d.options.OnHandoff, Env: d.address(), Output: d.options.OnHandoffOutput, Logger: d.log,
			LogFile: d.dir.Log(d.name), Patient: d.options.Once,
		}
	}
	return append(handlers, d.hook.Handler())
}

// address is the environment that tells a child which name it speaks as.
func (s *setup) address() []string {
	return []string{"XFER_NAME=" + s.name, "XFER_DIR=" + string(s.dir)}
}

func (s *setup) builtin(h config.Handler) (Builtin, bool) {
	b, ok := s.options.Builtins[strings.ToLower(h.Plugin[0])]
	return b, ok
}

func (s *setup) pluginConfig(h config.Handler) sdk.Config {
	c := sdk.Config{Handler: h.Name, Dir: h.Dir, Inbox: s.dir.Inbox(s.name), JSON: h.Config}
	if h.Git != "" && h.WorkDir != "" { // Its dir is inside a checkout, and so comes with each task.
		keys := map[string]json.RawMessage{}
		_ = json.Unmarshal(h.Config, &keys) // We wrote it.
		maps.DeleteFunc(keys, func(key string, _ json.RawMessage) bool { return strings.EqualFold(key, "dir") })
		c.JSON, _ = json.Marshal(keys)
	}
	return c
}

// handler returns h with its plugin, which starts when it is first needed.
func (s *setup) handler(h config.Handler, stateDir string) dispatch.Handler {
	own, login := append(lookUp(h.PassEnv), h.Env...), lookUp(h.Login)
	secrets := slices.Clone(h.ConfigEnv)
	for _, pair := range slices.Concat(own, login) {
		_, value, _ := strings.Cut(pair, "=")
		secrets = append(secrets, value)
	}
	spec := pluginproc.Options{
		Command: h.Plugin, Dir: h.Dir, Env: slices.Concat(s.address(), login, own),
		Config: s.pluginConfig(h), Log: s.log.Named(h.Name), Secrets: secret.NewMask(secrets...),
	}
	spec.Config.StateDir = stateDir
	if b, ok := s.builtin(h); ok {
		spec.Command = b.Command
	}
	commands := check.Runner{Dir: h.WorkDir, Env: pluginproc.Environment(own), Timeout: h.Timeout, Secrets: spec.Secrets}
	if !filepath.IsAbs(h.WorkDir) {
		commands.Dir = filepath.Join(h.Dir, h.WorkDir)
	}
	return dispatch.Handler{Handler: h, Runner: supervisor.New(spec, h.SHA256), StateDir: stateDir, Commands: commands}
}

// lookUp returns NAME=value for each of the variables that is set.
func lookUp(names []string) (pairs []string) {
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			pairs = append(pairs, name+"="+value)
		}
	}
	return pairs
}

// checkWorker returns the first fault in the handler that the flags make.
func (s *setup) checkWorker(c *config.Config) error {
	h := *s.worker
	if slices.ContainsFunc(c.Handlers, func(other config.Handler) bool { return other.Name == h.Name }) && s.runsFile(c) {
		return c.Errorf(h.Key(), "that name belongs to the handler of --run and --agent; choose another")
	}
	if h.Git != "" {
		if _, err := patch.Locate(h.Git); err != nil {
			return fmt.Errorf("--git: %w", err)
		}
	}
	for flag, command := range map[string]argv.Command{"--setup": h.Setup, "--check": h.Check} {
		if err := locateCommand(h, command); err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
	}
	if b, ok := s.builtin(h); ok {
		if err := b.New().(sdk.Configurer).Configure(s.pluginConfig(h)); err != nil {
			return fmt.Errorf("--%w", err) // The error begins with a key, and the flag has the same name.
		}
	}
	return nil
}

// locateCommand checks that h's setup or check is installed. A path may be in a checkout, and is not looked for.
func locateCommand(h config.Handler, command argv.Command) (err error) {
	if command != nil && !strings.Contains(command[0], "/") {
		_, err = command.Locate(h.Dir, h.Env)
	}
	return err
}

// checkBuiltins has each built-in plugin check its handler's config table.
func (s *setup) checkBuiltins(c *config.Config) error {
	for _, h := range c.Handlers {
		b, ok := s.builtin(h)
		if !ok {
			continue
		}
		if len(h.Plugin) > 1 {
			return c.Errorf(h.Key()+".plugin", "%s takes no arguments; its settings go under [%s.config]", h.Plugin[0], h.Key())
		}
		if plugin, ok := b.New().(sdk.Configurer); ok {
			err := plugin.Configure(s.pluginConfig(h))
			if _, passing := sdk.RetryDelay(err); err != nil && !passing {
				return fmt.Errorf("%s: %s.config.%w", c.Path, h.Key(), err)
			}
		}
	}
	if s.worker != nil {
		return s.checkWorker(c)
	}
	return nil
}
