package doctor

import (
	"fmt"
	"os"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestAHandlerInAFolderThatMacOSGuards(t *testing.T) {
	home := t.TempDir()
	expect.OK(t, os.WriteFile(home+"/a.toml", []byte("[handlers.a]\nplugin = 'shell'\nconfig = { command = 'Desktop/job.sh -v', dir = 'Documents' }"), 0o600))
	x := exam{Patient: Patient{User: hosts.User{Home: home}}}
	s := service.Status{Manager: "launchd"}
	s.Args = []string{"up", "--config", home + "/a.toml"}
	x.privacy(s)
	expect.Contains(t, fmt.Sprint(x.findings), home+"/Documents, "+home+"/Desktop/job.sh", "Full Disk Access")
}
