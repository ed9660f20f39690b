package registry

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// The kinds of peer.
const (
	KindPi       = "pi"
	KindAdapterd = "adapterd"
	KindLink     = "link"
)

// The capabilities that a holder can announce. pi-xfer's peers announce none.
const (
	CanInline   = "inline"   // stores an inline document; reads a file before it acks
	CanDedupe   = "dedupe"   // stores a repeated Handoff once
	CanCallback = "callback" // answers xfer-confirm
	CanReplyTo  = "reply-to" // sets reply_to on its replies
	CanControl  = "control"  // answers the control frames that our commands send
	CanTasks    = "tasks"    // stores its replies for a name that is down
	CanLinks    = "links"    // labels what comes over a link
	CanLedger   = "ledger"   // keeps tasks in the SQLite ledger
	CanDrain    = "drain"    // understands xfer-drain
	Borrowed    = "borrowed" // is a command, and releases the name on xfer-yield
)

// Metadata is what a holder publishes about itself. Nothing in it is verified, so it proves nothing.
type Metadata struct {
	Name         string   `json:"xferName"`
	SessionName  string   `json:"sessionName"`
	Cwd          string   `json:"cwd"`
	Model        string   `json:"model"`
	Status       string   `json:"status"`
	PID          int      `json:"pid"`
	StartedAt    int64    `json:"startedAt"`
	Description  string   `json:"description,omitempty"`
	Kind         string   `json:"kind"`
	Host         string   `json:"host"`
	Inbox        string   `json:"inbox"`
	Via          string   `json:"via,omitempty"`
	Capabilities []string `json:"capabilities"`
}

// Can reports whether the holder announces a capability.
func (m Metadata) Can(capability string) bool { return slices.Contains(m.Capabilities, capability) }

// Foreign reports whether the name has a holder that is not one of ours, such as pi.
func (m Metadata) Foreign() bool { return m.Name != "" && !m.Can(CanReplyTo) }

// PeerKind returns what kind of peer the holder says it is.
func (m Metadata) PeerKind() string {
	switch {
	case m.Via == wire.ViaSSH:
		return KindLink
	case m.Kind == KindAdapterd:
		return KindAdapterd
	}
	return KindPi
}

// Metadata returns name's metadata. What is missing or malformed is left zero.
func (d Dir) Metadata(name string) Metadata { return MetadataBeside(d.Socket(name)) }

// MetadataBeside is like [Dir.Metadata], given the path of the name's socket.
func MetadataBeside(socket string) Metadata {
	m, _ := ReadMetadata(socket)
	return m
}

// ReadMetadata is like [MetadataBeside], but returns an error if the read failed because of a [retry.Shortage], so
// that the caller does not mistake that for a missing file. It returns no other error.
func ReadMetadata(socket string) (m Metadata, shortage error) {
	data, err := os.ReadFile(metadataPath(socket))
	if err == nil {
		_ = json.Unmarshal(data, &m) // fills in the fields that have the right type
	}
	return m, retry.Shortage(err)
}

// statedPID returns the pid in a socket's metadata, or 0 if a quick search finds none. It does not parse the JSON,
// because every send and hook calls it for every name, and [ReadMetadata] would take four times as long.
func statedPID(socket string) int {
	fd, err := syscall.Open(metadataPath(socket), syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0
	}
	defer syscall.Close(fd)
	var start [2048]byte
	n, _ := syscall.Read(fd, start[:])
	_, rest, _ := bytes.Cut(start[:max(n, 0)], []byte(`"pid":`))
	end := bytes.IndexAny(rest, ",}")
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(rest[:max(end, 0)])))
	return pid
}

func metadataPath(socket string) string {
	return strings.TrimSuffix(socket, socketSuffix) + metadataSuffix
}
