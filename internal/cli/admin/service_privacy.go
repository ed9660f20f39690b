package admin

import (
	"os"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
)

// warnOfPrivacy prints a warning if the service needs paths that macOS privacy protection may keep it from reading.
func warnOfPrivacy(format string, spec service.Spec, configFile string) {
	paths := slices.Concat([]string{spec.Executable, spec.WorkDir}, spec.Args)
	if c, err := config.Load(configFile); err == nil {
		paths = append(paths, c.Paths()...)
	}
	home, _ := os.UserHomeDir() // If this could fail, detectManager would already have failed.
	if guarded := service.Guarded(format, home, paths...); guarded != nil {
		cli.Warn("macOS may keep the service from reading %s; %s", strings.Join(guarded, ", "), service.PrivacyFix)
	}
}
