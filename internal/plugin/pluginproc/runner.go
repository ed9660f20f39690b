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
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// drainTime bounds the wait for a dead plugin's pipes, which a child that left
// the process group may hold open for ever.
const drainTime = time.Second

// A child is the operating system's side of a plugin, as a go-plugin Runner.
//
// go-plugin's own runner shares the daemon's stdin, misses an exit while a
// grandchild holds a pipe, and logs output without bound. Its parsers panic on
// a certificate in the handshake and on a log line such as {"@message":1}. So
// it is shown only a handshake that has been checked, and no stderr.
type child struct {
	cmd       *exec.Cmd
	socketDir string
	out       *output
	// ended is done once the plugin has died or is to be killed. Its cause is
	// the first reason given to end.
	ended context.Context
	end   context.CancelCauseFunc
	// gone is closed once the group is dead and its output has been read.
	gone      chan struct{}
	handshake io.ReadCloser
}

func (c *child) Start(context.Context) (err error) {
	group, err := procgroup.New(c.socketDir)
	if err != nil {
		return err
	}
	var stdout, stderr *os.File
	defer func() {
		if err != nil {
			group.Kill()
			stdout.Close()
			stderr.Close()
		}
	}()
	stdout, stdoutW, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdoutW.Close()
	stderr, stderrW, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stderrW.Close()
	c.cmd.Stdout, c.cmd.Stderr = stdoutW, stderrW
	if err := group.Start(c.cmd); err != nil {
		return err
	}
	var handshakeW *io.PipeWriter
	c.handshake, handshakeW = io.Pipe()
	go c.watch(group, stdout, stderr, handshakeW)
	return nil
}

// watch lasts as long as the plugin, and cleans up after it.
func (c *child) watch(group *procgroup.Group, stdout, stderr *os.File, handshake *io.PipeWriter) {
	var running sync.WaitGroup
	running.Go(func() { c.relay("stderr", stderr) })
	running.Go(func() { c.relay("stdout", c.readHandshake(stdout, handshake)) })
	running.Go(func() {
		_ = c.cmd.Wait()
		c.end(&exitError{c.cmd.ProcessState})
	})

	<-c.ended.Done()
	_ = c.cmd.Process.Kill() // It may have left the group.
	group.Kill()
	deadline := time.Now().Add(drainTime)
	_ = stdout.SetReadDeadline(deadline)
	_ = stderr.SetReadDeadline(deadline)
	running.Wait()
	stdout.Close()
	stderr.Close()
	handshake.Close()
	close(c.gone)
}

func (c *child) relay(name string, r io.Reader) {
	stream := c.out.stream(name)
	_, _ = io.Copy(stream, r)
	stream.flush()
}

// readHandshake passes a good first line to go-plugin, and returns the rest.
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

// An exitError is the end of a plugin that the daemon did not bring about.
type exitError struct{ state *os.ProcessState }

func (e *exitError) Error() string { return fmt.Sprintf("the plugin ended (%v)", e.state) }

func (c *child) Wait(context.Context) error {
	<-c.gone
	return nil
}

// Kill does nothing: whenever go-plugin would call it, [Start] or
// [Process.Stop] ends the plugin, and gives the reason.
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
