package cli

import (
	"os"
	"runtime/debug"
	"sync"
)

// version is set by the release build.
var version string

// Version returns the version of this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// ShortVersionVariable is how xfer tells xfer-adapterd its own version.
const ShortVersionVariable = "XFER_SHORT_VERSION"

// RunByShort reports whether xfer has executed this program, and warns if their
// versions differ. The programs that this one starts do not inherit the answer.
var RunByShort = sync.OnceValue(func() bool {
	short, ok := os.LookupEnv(ShortVersionVariable)
	if os.Unsetenv(ShortVersionVariable); ok && short != Version() {
		Warn("xfer is version %s, and xfer-adapterd is %s; install the two together", short, Version())
	}
	return ok
})
