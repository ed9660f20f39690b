// Package sshtest lets a test log in from one temporary home to another, through a real ssh and sshd. sshd
// serves each connection on its stdin, so no port is opened.
package sshtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// Host is the ssh destination that the config from [Setup] defines.
const Host = "far"

// Setup returns the path of a config file for ssh -F, with which near logs in to far's home. A test may
// change these files:
//
//	near: key, key.pub, known_hosts, and ssh.pid, which has the latest ssh's pid
//	far:  authorized_keys, sshd_config
func Setup(t testing.TB, near, far *testbed.Bed) (config string) {
	t.Helper()
	testbed.Need(t, "ssh")
	keygen, sshd := testbed.Need(t, "ssh-keygen"), testbed.Need(t, "/usr/sbin/sshd")
	for _, bed := range []*testbed.Bed{near, far} {
		expect.OK(t, bed.Program(keygen, "-q", "-t", "ed25519", "-N", "", "-f", "key").Run())
	}
	far.Write("authorized_keys", near.Read("key.pub"))
	near.Write("known_hosts", Host+" "+far.Read("key.pub"))
	far.Write("sshd_config", fmt.Sprintf("HostKey %s\nAuthorizedKeysFile %s\nStrictModes no\nUsePAM no\nPermitUserRC no\nPasswordAuthentication no\n"+
		"SetEnv HOME=%s TMPDIR=%s GORACE=atexit_sleep_ms=0 PATH=%s:/usr/bin:/bin\n",
		far.Path("key"), far.Path("authorized_keys"), far.Home, far.Path("tmp"), filepath.Dir(far.Binary)))
	if _, err := os.Stat("/run/sshd"); err != nil && os.Getuid() == 0 {
		// As root it wants that directory, so it gets a /run of its own.
		sshd = far.Write("sshd", `#!/bin/sh
exec unshare --mount sh -c 'mount -t tmpfs none /run && mkdir -m 755 /run/sshd && chmod 755 /run && exec /usr/sbin/sshd "$@"' sh "$@"`)
	}
	if out, err := far.Program(sshd, "-t", "-f", "sshd_config").CombinedOutput(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("sshd cannot run here: %s", out)
	}
	near.Write("proxy", fmt.Sprintf("echo $PPID >%s\nexec %s -i -E %s -f %s\n", near.Path("ssh.pid"), sshd, far.Path("sshd.log"), far.Path("sshd_config")))
	return near.Write("ssh_config", fmt.Sprintf("IdentityFile %s\nIdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile %s\nGlobalKnownHostsFile /dev/null\n"+
		"KexAlgorithms curve25519-sha256\nHost %s\nProxyCommand /bin/sh %s\n", near.Path("key"), near.Path("known_hosts"), Host, near.Path("proxy")))
}
