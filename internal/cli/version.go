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

// ShortVersionVariable is the environment variable in which xfer passes its own version to xfer-adapterd.
const ShortVersionVariable = "XFER_SHORT_VERSION"

// RunByShort reports whether this process was started by xfer, the program with the short name. The first call prints
// a warning if the two programs' versions differ. It also unsets [ShortVersionVariable], so that child processes do
// not inherit the variable.
var RunByShort = sync.OnceValue(func() bool {
	short, ok := os.LookupEnv(ShortVersionVariable)
	if os.Unsetenv(ShortVersionVariable); ok && short != Version() {
		Warn("xfer is version %s, and xfer-adapterd is %s; install the two together", short, Version())
	}
	return ok
})
