package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// guardsAmong returns the handlers that guard another. It fails if a guard does not
// exist, or if handlers guard each other in a cycle.
func guardsAmong(handlers map[string]handlerFile) (isGuard map[string]bool, err error) {
	isGuard = map[string]bool{}
	names := slices.Sorted(maps.Keys(handlers))
	var follow func(path []string) error
	follow = func(path []string) error {
		name := path[len(path)-1]
		for i, guard := range handlers[name].Guards {
			switch start := slices.Index(path, guard); {
			case !slices.Contains(names, guard):
				return fmt.Errorf("handlers.%s.guards: no handler is called %q; this file has %s", name, guard, strings.Join(names, ", "))
			case slices.Index(handlers[name].Guards, guard) < i:
				return fmt.Errorf("handlers.%s.guards: %q is listed twice; keep one", name, guard)
			case start >= 0:
				return fmt.Errorf("handlers.%s.guards: this is a cycle, in which nothing could run: %s; remove one of those guards", name, strings.Join(append(path[start:], guard), " waits for "))
			case isGuard[guard]: // This guard's own guards have already been checked.
				continue
			}
			if err := follow(append(slices.Clip(path), guard)); err != nil {
				return err
			}
			isGuard[guard] = true
		}
		return nil
	}
	for _, name := range names {
		if err := follow([]string{name}); err != nil {
			return nil, err
		}
	}
	return isGuard, nil
}
