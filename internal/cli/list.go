package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func listCommand(p *Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "list the names on this machine and across its links",
		Example: "  xfer list",
		Args:    Operands(0, 0),
	}
	down := cmd.Flags().Bool("down", false, "add the known names that are not running")
	cmd.RunE = opening(p.Dir, func(_ *cobra.Command, dir registry.Dir, _ []string) error {
		peers, err := view.Peers(dir)
		if *down {
			peers = append(peers, view.Down(dir)...)
		}
		peers = append(peers, view.Far(dir, *down)...)
		if err != nil || JSON {
			return errors.Join(err, PrintJSON(peers...))
		}
		for _, peer := range peers {
			if peer.Activity != activity.Unknown { // Our daemons always report "idle", so show the activity.
				peer.Status = new(string(peer.Activity))
			}
			if peer.Paused {
				peer.Status = new("paused")
			}
			// pi-xfer's columns come first.
			cells := []string{peer.Name, orEmpty(peer.SessionName), orEmpty(peer.Status), orEmpty(peer.Cwd),
				"[" + peer.Kind + ", " + peer.Liveness() + "]", peer.Description}
			if err := Say("%s", strings.Join(slices.DeleteFunc(cells, func(s string) bool { return s == "" }), "  ")); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
