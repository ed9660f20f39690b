// Package adapterd has no API. It embeds the source of package sdk, which "xfer-adapterd plugin new"
// copies into a new plugin. It is at the module's root because a package can embed only files in or
// below its own directory. To write a plugin, import package sdk.
package adapterd

import (
	"embed"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/scaffold/sdksource"
)

//go:embed go.mod go.sum sdk
//go:embed internal/attach internal/child/capture internal/child/childout internal/handoff/*.go internal/inert internal/plugin/pluginproc internal/plugin/pluginrpc internal/child/procgroup internal/secret
var source embed.FS

func init() { sdksource.FS = source }
