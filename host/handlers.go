package host

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/xferadapterd/xfer-adapterd/host/internal/dispatch"
	"github.com/xferadapterd/xfer-adapterd/host/internal/supervisor"
	"github.com/xferadapterd/xfer-adapterd/internal/check"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func (d *Daemon) handlers(c *config.Config) []dispatch.Handler {
	var handlers []dispatch.Handler
	for _, h := range d.ownHandlers(c) {
		handlers = append(handlers, d.ownHandler(h))
	}
	if d.options.OnHandoff == "" {
		return handlers
	}
	if d.hook == nil { // The hook is not in the config file, so a reload keeps the same one.
		d.hook = &dispatch.Hook{
			Line: d.options.OnHandoff, Env: d.address(), Output: d.options.OnHandoffOutput, Logger: d.log,
			LogFile: d.dir.Log(d.name), Patient: d.options.Once,
		}
	}
	return append(handlers, d.hook.Handler())
}

// ownHandler returns the dispatcher's form of h, with this daemon's state folder and with support for later replies.
func (d *Daemon) ownHandler(h config.Handler) dispatch.Handler {
	spec := d.pluginSpec(h, d.dir.State(d.name, "handlers", h.Name))
	spec.ReplyLater = func(ticket string, r sdk.Reply, attach []string) error {
		return d.dispatcher.ReplyLater(h.Name, ticket, r, attach)
	}
	return d.handler(h, spec)
}

// address returns the environment variables that tell a child process which name to send under,
// and in which xfer directory.
func (s *setup) address() []string {
	return []string{"XFER_NAME=" + s.name, "XFER_DIR=" + string(s.dir)}
}

func (s *setup) builtin(h config.Handler) (Builtin, bool) {
	b, ok := s.options.Builtins[strings.ToLower(h.Plugin[0])]
	return b, ok
}

func (s *setup) pluginConfig(h config.Handler) sdk.Config {
	c := sdk.Config{Handler: h.Name, Dir: h.Dir, Inbox: s.dir.Inbox(s.name), JSON: h.Config}
	if h.Git != "" && h.WorkDir != "" {
		// The plugin's dir is inside a checkout, so it is passed with each task instead.
		keys := map[string]json.RawMessage{}
		_ = json.Unmarshal(h.Config, &keys) // We encoded this JSON, so it is valid.
		maps.DeleteFunc(keys, func(key string, _ json.RawMessage) bool { return strings.EqualFold(key, "dir") })
		c.JSON, _ = json.Marshal(keys)
	}
	return c
}

// pluginSpec returns the options with which h's plugin is started.
func (s *setup) pluginSpec(h config.Handler, stateDir string) pluginproc.Options {
	env := slices.Concat(lookUp(h.Login), lookUp(h.PassEnv), h.Env)
	secrets := slices.Clone(h.ConfigEnv)
	for _, pair := range env {
		_, value, _ := strings.Cut(pair, "=")
		secrets = append(secrets, value)
	}
	spec := pluginproc.Options{
		Command: h.Plugin, Dir: h.Dir, Env: slices.Concat(s.address(), env),
		Config: s.pluginConfig(h), Log: s.log.Named(h.Name), Secrets: secret.NewMask(secrets...),
	}
	spec.Config.StateDir = stateDir
	if b, ok := s.builtin(h); ok {
		spec.Command = b.Command
	}
	return spec
}

// handler pairs h with a supervisor for its plugin. The plugin starts when it is first needed.
func (s *setup) handler(h config.Handler, spec pluginproc.Options) dispatch.Handler {
	commands := check.Runner{Dir: h.WorkDir, Env: pluginproc.Environment(append(lookUp(h.PassEnv), h.Env...)), Timeout: h.Timeout, Secrets: spec.Secrets}
	if !filepath.IsAbs(h.WorkDir) {
		commands.Dir = filepath.Join(h.Dir, h.WorkDir)
	}
	files := h.StartFiles()
	if _, ok := s.builtin(h); !ok {
		program, _ := h.Plugin.Locate(h.Dir, h.Env) // The supervisor reports a missing program.
		files = append(files, program)
	}
	return dispatch.Handler{Handler: h, Runner: supervisor.New(spec, h.SHA256), StateDir: spec.Config.StateDir, Commands: commands, Files: stamp(files)}
}

// stamp returns a fingerprint of the files at paths. It changes when one of the files changes.
func stamp(paths []string) (text string) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			text += fmt.Sprintln(path, info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
		}
	}
	return text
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
