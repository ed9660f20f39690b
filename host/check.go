package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// CheckConfig returns the first error in the config file, or nil. Unlike [Open], it treats a missing program or
// secret as an error. It starts each handler's plugin briefly, so that the plugin can check its own settings.
func CheckConfig(ctx context.Context, options Options) error {
	s, err := load(options)
	if err != nil {
		return err
	}
	for _, h := range s.config.Handlers {
		lacksVariable := options.OtherEnvironment && len(lookUp(h.PassEnv)) < len(h.PassEnv)
		if err := s.checkHandler(ctx, s.config, h, !lacksVariable); err != nil {
			return err
		}
	}
	return nil
}

// checkReload is like [CheckConfig], for the handlers of c that d would run.
func (d *Daemon) checkReload(c *config.Config) error {
	if !d.runsFile(c) {
		return nil
	}
	for _, h := range c.Handlers {
		// If the user's plugin is already running with these settings, it has accepted them and need not be started.
		_, isBuiltin := d.builtin(h)
		if err := d.checkHandler(context.Background(), c, h, isBuiltin || !d.dispatcher.Runs(d.ownHandler(h))); err != nil {
			return err
		}
	}
	return nil
}

// checkHandler returns the first error in h, which is a handler of c. It starts h's plugin only if starts is true.
func (s *setup) checkHandler(ctx context.Context, c *config.Config, h config.Handler, starts bool) error {
	if h.Git != "" {
		if _, err := patch.Locate(h.Git); err != nil {
			return c.Errorf(h.Key()+".git", "%w", err)
		}
	}
	for key, command := range map[string]argv.Command{".setup": h.Setup, ".check": h.Check} {
		if err := locateCommand(h, command); err != nil {
			return c.Errorf(h.Key()+key, "%w", err)
		}
	}
	if _, isBuiltin := s.builtin(h); !isBuiltin {
		if _, err := h.Plugin.Locate(c.Dir(), h.Env); err != nil {
			return c.Errorf(h.Key()+".plugin", "%w", err)
		}
	}
	if !starts {
		return nil
	}
	if _, err := s.try(ctx, h, nil); err != nil {
		return c.Errorf(h.Key(), "%w", err)
	}
	return nil
}

// TryHandler runs one configured handler without a daemon, and returns its result. It starts the handler's plugin
// and gives it record, which is one line of an Inbox. The handler's rules are ignored. If record is nil, TryHandler
// only starts the plugin. No message is sent, and the plugin gets a temporary state folder.
func TryHandler(ctx context.Context, options Options, name string, record []byte) (sdk.Result, error) {
	s, err := load(options)
	if err != nil {
		return sdk.Result{}, err
	}
	i := slices.IndexFunc(s.config.Handlers, func(h config.Handler) bool { return h.Name == name })
	if i < 0 {
		return sdk.Result{}, fmt.Errorf("no handler %q is configured in %s; check the name, and --config", name, cmp.Or(s.config.Path, config.DefaultPath()))
	}
	return s.try(ctx, s.config.Handlers[i], record)
}

func (s *setup) try(ctx context.Context, h config.Handler, record []byte) (sdk.Result, error) {
	stateDir, err := os.MkdirTemp("", "xfer-state")
	if err != nil {
		return sdk.Result{}, err
	}
	defer durable.RemoveTree(stateDir) //nolint:errcheck // It is in the temporary folder.
	spec := s.pluginSpec(h, stateDir)
	spec.Config.CheckOnly = record == nil
	handler := s.handler(h, spec)
	defer handler.Runner.Close()
	if err := handler.Runner.Ready(ctx); err != nil || record == nil {
		return sdk.Result{}, err
	}
	entry := &store.Entry{Line: record}
	if entry.Record, err = store.ParseRecord(record); err != nil {
		return sdk.Result{}, fmt.Errorf("not a record: %w", err)
	}
	return handler.Try(ctx, entry)
}

// checkWorker returns the first error in the handler that --run or --agent defines.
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
			// The error begins with a config key. Each key has a flag of the same name, except for "command".
			flag := map[bool]string{true: "agent", false: "run"}[s.options.Worker.Agent != ""]
			if rest, ok := strings.CutPrefix(err.Error(), "command:"); ok {
				return fmt.Errorf("--%s:%s", flag, rest)
			}
			return fmt.Errorf("--%w", err)
		}
	}
	return nil
}

// locateCommand checks that the program of h's setup or check is installed. A program that is given as a path is not
// checked, because it may exist only inside a checkout.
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
