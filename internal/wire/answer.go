package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// Answer types.
const (
	TypeAck     = "ack"
	TypeOK      = "xfer-ok"
	TypeRefused = "xfer-refused"
)

// An Answer is the response to a [Frame]: one line of JSON from the holder of a name.
type Answer struct {
	Type string `json:"type"`
	ID   string `json:"msg_id"`

	Outcome   handoff.Outcome `json:"outcome,omitempty"`
	Integrity string          `json:"integrity,omitempty"`
	// Duplicate is true if the Handoff was already stored. The answer then omits Sender, the stored label.
	Duplicate bool           `json:"duplicate,omitempty"`
	Sender    *handoff.Label `json:"sender,omitempty"`

	Reason    string `json:"reason,omitempty"`
	Temporary bool   `json:"temporary,omitempty"`

	SignedAt  string  `json:"signed_at,omitempty"`
	Signature string  `json:"signature,omitempty"`
	Status    *Status `json:"status,omitempty"`
}

// Status is a running daemon's report on itself. It has the state that cannot be read from disk.
type Status struct {
	PID       int       `json:"pid"`
	StartedAt time.Time `json:"started_at"`
	// Version is empty for a daemon that knows neither TypeReload nor TypeStop.
	Version string `json:"version,omitempty"`
	Config  string `json:"config,omitempty"`
	// ConfigError says why the last reload was rejected.
	ConfigError string          `json:"config_error,omitempty"`
	Handlers    []HandlerStatus `json:"handlers,omitempty"`
	// Draining is true if the daemon starts no new attempts.
	Draining bool `json:"draining,omitempty"`
	// Mesh is [MeshConnected], or the reason why the daemon is not connected. It is empty if the daemon does
	// not use the Mesh.
	Mesh string `json:"mesh,omitempty"`
}

// MeshConnected is the Status.Mesh of a Node that can be reached.
const MeshConnected = "connected"

// HandlerStatus is the state of one handler's plugin.
type HandlerStatus struct {
	Name  string `json:"name"`
	State string `json:"state"`
	PID   int    `json:"pid,omitempty"`
	// Error says why the handler is failing.
	Error string `json:"error,omitempty"`
	// Warning is set if the handler has reached its daily_tokens limit, or if its tokens cannot be counted.
	Warning string `json:"warning,omitempty"`
	// Attempts lists the attempts in progress, oldest first.
	Attempts []Attempt `json:"attempts,omitempty"`
}

// An Attempt is one attempt by a handler to process the Handoff with the given ID.
type Attempt struct {
	ID        string    `json:"id"`
	Number    int       `json:"attempt"`
	StartedAt time.Time `json:"started_at"`
}

// Refuse returns the answer that refuses the frame with the given id, for the reason r.
func Refuse(id string, r *handoff.Refusal) Answer {
	return Answer{Type: TypeRefused, ID: id, Reason: r.Reason, Temporary: r.Temporary, Sender: r.Label}
}

// Call sends f and waits for the answer to it. A refusal is returned as a
// [*handoff.Refusal]. The caller sets the connection's deadline.
func Call(conn io.ReadWriter, f Frame) (Answer, error) {
	line, err := f.Line()
	if err != nil {
		return Answer{}, err
	}
	_, writeErr := conn.Write(line)
	// A holder may refuse and hang up before it has read everything.
	answer, err := readAnswer(conn, f)
	if writeErr != nil && answer.Type == "" {
		return answer, writeErr
	}
	return answer, err
}

func readAnswer(conn io.Reader, f Frame) (Answer, error) {
	want := TypeOK
	if f.Type == TypeNotify {
		want = TypeAck
	}
	lines := bufio.NewScanner(conn)
	lines.Buffer(make([]byte, 512), MaxFrame)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		var a Answer
		if _, err := Decode(line, &a); line[0] != '{' || err != nil {
			return Answer{}, errors.New("the answer is not a JSON object")
		}
		switch {
		case a.Type == want && a.ID == f.ID:
			return a, nil
		case a.Type == TypeRefused && (a.ID == f.ID || a.ID == ""):
			return a, &handoff.Refusal{Reason: a.Reason, Temporary: a.Temporary, Label: a.Sender}
		}
	}
	if err := lines.Err(); err != nil {
		return Answer{}, err
	}
	return Answer{}, errors.New("connection closed before the ack")
}
