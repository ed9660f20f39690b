package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// CheckConfig returns the first fault in the config file. Unlike [Open], it
// counts a missing program or secret as one. It starts the built-in plugins, to
// ask them, and no other.
func CheckConfig(ctx context.Context, options Options) error {
	s, err := load(options)
	if err != nil {
		return err
	}
	for _, h := range s.config.Handlers {
		if err := s.checkHandler(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

func (s *setup) checkHandler(ctx context.Context, h config.Handler) error {
	if h.Git != "" {
		if _, err := patch.Locate(h.Git); err != nil {
			return s.config.Errorf(h.Key()+".git", "%w", err)
		}
	}
	for key, command := range map[string]argv.Command{".setup": h.Setup, ".check": h.Check} {
		if err := locateCommand(h, command); err != nil {
			return s.config.Errorf(h.Key()+key, "%w", err)
		}
	}
	if _, ok := s.builtin(h); ok {
		if _, err := s.try(ctx, h, nil); err != nil {
			return s.config.Errorf(h.Key(), "%w", err)
		}
		return nil
	}
	if _, err := h.Plugin.Locate(s.config.Dir(), h.Env); err != nil {
		return s.config.Errorf(h.Key()+".plugin", "%w", err)
	}
	return nil
}

// TryHandler starts one configured handler's plugin, with no daemon, and gives
// it record, a line of an Inbox, whatever the handler's rules say. With a nil
// record it only starts the plugin. Nothing is sent, and the plugin's state folder
// is a temporary one.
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
	handler := s.handler(h, stateDir)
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
