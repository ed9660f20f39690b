package doctor

import (
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
)

// privacy warns if the service uses folders that macOS does not let a service read.
func (x *exam) privacy(s service.Status) {
	paths := slices.Concat([]string{s.Executable, s.WorkDir}, s.Args)
	if i := slices.Index(s.Args, "--config"); i >= 0 && i+1 < len(s.Args) {
		if c, err := config.Load(s.Args[i+1]); err == nil {
			paths = append(paths, c.Paths()...)
		}
	}
	if guarded := service.Guarded(s.Manager, x.User.Home, paths...); guarded != nil {
		x.note(Warning, "service", service.PrivacyFix, "macOS may keep %q from reading %s", s.Name, strings.Join(guarded, ", "))
	}
}
