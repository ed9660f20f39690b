package link

import (
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sshtest"
)

// configureSSH puts lines at the top of the laptop's ssh config.
func (w world) configureSSH(lines ...string) {
	w.laptop.Write("ssh_config", strings.Join(lines, "\n")+"\n"+w.laptop.Read("ssh_config"))
}

func TestSettingsForLoginsDoNotBreakALink(t *testing.T) {
	w := newWorld(t)
	w.configureSSH("IgnoreUnknown UseKeychain", "UseKeychain yes", "LogLevel QUIET", "SessionType none", "StdinNull yes", "ForkAfterAuthentication yes",
		"ControlMaster auto", "ControlPath "+w.laptop.Path("master"))
	w.link()
	if _, err := os.Stat(w.laptop.Path("master")); err == nil {
		t.Error("the link became the master connection")
	}
	w.box.Write("authorized_keys", "")
	w.laptop.sh.Do(1, "xfer link add box", "cannot log in")
}

func TestALinkSharesTheUsersMasterAndLeavesItRunning(t *testing.T) {
	w := newWorld(t)
	w.configureSSH("ControlMaster auto", "ControlPath "+w.laptop.Path("master"))
	w.laptop.Start(w.laptop.Program("ssh", "-F", "ssh_config", "-N", sshtest.Host))
	alive := func() bool {
		return w.laptop.Program("ssh", "-F", "ssh_config", "-O", "check", sshtest.Host).Run() == nil
	}
	expect.Eventually(t, "the master", alive)
	w.box.Write("authorized_keys", "") // as if a login needed a second factor
	w.link()
	if w.laptop.do("xfer link down box"); !alive() {
		t.Error("the user's connection ended with the link")
	}
}
