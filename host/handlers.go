package host

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/host/internal/dispatch"
	"github.com/xferadapterd/xfer-adapterd/host/internal/supervisor"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func (d *Daemon) handlers(c *config.Config) []dispatch.Handler {
	var handlers []dispatch.Handler
	for _, h := range d.ownHandlers(c) {
		stateDir := d.dir.State(d.name, "handlers", h.Name)
		handlers = append(handlers, dispatch.Handler{Handler: h, Runner: d.plugin(c, h, stateDir), Checkout: checkoutIn(stateDir)})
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

func (s *setup) pluginConfig(c *config.Config, h config.Handler) sdk.Config {
	return sdk.Config{Handler: h.Name, Dir: c.Dir(), Inbox: s.dir.Inbox(s.name), JSON: h.Config}
}

// plugin returns h's plugin, which starts when it is first needed.
func (s *setup) plugin(c *config.Config, h config.Handler, stateDir string) *supervisor.Plugin {
	spec := pluginproc.Options{Command: h.Plugin, Dir: c.Dir(), Env: s.address(), Config: s.pluginConfig(c, h), Log: s.log.Named(h.Name)}
	spec.Config.StateDir = stateDir
	if b, ok := s.builtin(h); ok {
		spec.Command = b.Command
		if h.Git != "" {
			spec.Config.JSON = withDir(h.Config, checkoutIn(stateDir))
		}
	}
	var own []string
	for _, name := range h.PassEnv {
		if value, ok := os.LookupEnv(name); ok {
			own = append(own, name+"="+value)
		}
	}
	own = append(own, h.Env...)
	secrets := slices.Clone(h.ConfigEnv)
	for _, pair := range own {
		_, value, _ := strings.Cut(pair, "=")
		secrets = append(secrets, value)
	}
	spec.Env, spec.Secrets = append(spec.Env, own...), secret.NewMask(secrets...)
	return supervisor.New(spec, h.SHA256)
}

// checkoutIn returns where a handler with the key git works.
func checkoutIn(stateDir string) string { return filepath.Join(stateDir, "checkout") }

// withDir returns the config of a built-in plugin with its dir moved into checkout.
func withDir(config json.RawMessage, checkout string) json.RawMessage {
	keys := map[string]json.RawMessage{}
	_ = json.Unmarshal(config, &keys) // we wrote it, or it is empty
	var dir string
	_ = json.Unmarshal(keys["dir"], &dir) // most have none
	dir = filepath.Join(checkout, dir)
	_ = durable.MkdirAll(dir) // the plugin says so if it is missing
	keys["dir"], _ = json.Marshal(dir)
	config, _ = json.Marshal(keys)
	return config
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
			err := plugin.Configure(s.pluginConfig(c, h))
			if _, passing := sdk.RetryDelay(err); err != nil && !passing {
				return fmt.Errorf("%s: %s.config.%w", c.Path, h.Key(), err)
			}
		}
	}
	return nil
}
