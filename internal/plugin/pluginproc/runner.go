package pluginproc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/capture"
	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// A child is a plugin's OS process. It implements go-plugin's Runner interface.
//
// We do not use go-plugin's own runner, because it gives the plugin the daemon's stdin, misses the
// plugin's exit while a grandchild holds a pipe open, and logs output without limit. go-plugin's parsers
// also panic on a certificate in the handshake, and on a log line such as {"@message":1}. So a child
// passes go-plugin only a handshake that has been checked, and none of the plugin's stderr.
type child struct {
	cmd       *exec.Cmd
	socketDir string
	out       *output
	// ended is done once the plugin has died or should be killed. Its cause is the first reason passed
	// to end.
	ended context.Context
	end   context.CancelCauseFunc
	// gone is closed once the process group is dead and its output has been read.
	gone      chan struct{}
	handshake io.ReadCloser
}

func (c *child) Start(context.Context) error {
	group, err := procgroup.New(c.socketDir)
	if err != nil {
		return err
	}
	var handshake *io.PipeWriter
	c.handshake, handshake = io.Pipe()
	drain, err := capture.Start(group, c.cmd,
		func(stdout io.Reader) { c.relay("stdout", c.readHandshake(stdout, handshake)) },
		func(stderr io.Reader) { c.relay("stderr", stderr) })
	if err != nil {
		group.Kill()
		return err
	}
	go func() {
		// The plugin is killed by its own pid, since it may have left the group.
		context.AfterFunc(c.ended, func() { _ = c.cmd.Process.Kill() })
		_ = c.cmd.Wait()
		c.end(&exitError{c.cmd.ProcessState})
		group.Kill()
		drain()
		handshake.Close()
		close(c.gone)
	}()
	return nil
}

func (c *child) relay(name string, r io.Reader) {
	stream := c.out.stream(name)
	_, _ = io.Copy(stream, r)
	stream.flush()
}

// readHandshake reads the first line of stdout. It passes a valid handshake on to go-plugin, and ends
// the plugin if the line is not one. It returns a reader for the rest of stdout.
func (c *child) readHandshake(stdout io.Reader, to io.Writer) io.Reader {
	r := bufio.NewReader(stdout)
	line, _ := r.ReadSlice('\n')
	if len(line) == 0 {
		return r
	}
	if err := checkHandshake(strings.TrimSpace(string(line))); err != nil {
		c.end(err)
	} else {
		fmt.Fprintf(to, "%s\n", line)
	}
	return r
}

const notAPlugin = `to run an ordinary program, use plugin = "shell" and config.command`

func checkHandshake(line string) error {
	fields := strings.Split(line, "|")
	switch version := strconv.Itoa(pluginrpc.Version); {
	case len(fields) < 5 || fields[0] != "1":
		return fmt.Errorf(`the plugin printed "%s" in place of its handshake; a plugin must print nothing else to stdout first (%s)`,
			inert.Short(line, 120), notAPlugin)
	case fields[1] != version:
		return fmt.Errorf("the plugin speaks protocol version %s, and this daemon version %s; rebuild the plugin", inert.Short(fields[1], 20), version)
	case fields[2] != "unix" || fields[4] != "grpc":
		return fmt.Errorf("the plugin's handshake must be 1|%s|unix|PATH|grpc: gRPC on a Unix socket in $PLUGIN_UNIX_SOCKET_DIR", version)
	case len(fields) > 5 && fields[5] != "":
		return errors.New("the plugin's handshake offers a TLS certificate; serve plain gRPC, since the socket's directory is private")
	}
	return nil
}

// An exitError means that the plugin exited without the daemon having killed it.
type exitError struct{ state *os.ProcessState }

func (e *exitError) Error() string { return fmt.Sprintf("the plugin ended (%v)", e.state) }

func (c *child) Wait(context.Context) error {
	<-c.gone
	return nil
}

// Kill does nothing. In every case where go-plugin calls it, [Start] or [Process.Stop] ends the plugin
// instead, and records the reason.
func (c *child) Kill(context.Context) error { return nil }

func (c *child) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

func (c *child) Name() string                    { return c.cmd.Path }
func (c *child) Stdout() io.ReadCloser           { return c.handshake }
func (c *child) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (c *child) Diagnose(context.Context) string { return "" }

func (c *child) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (c *child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
