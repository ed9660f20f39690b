// Package envoy encodes and decodes the messages of the Rivet engine's envoy
// socket, protocol version 8, as far as a Node needs them. An envoy is the
// process that hosts actors; the engine tunnels their HTTP requests to it.
package envoy

import "github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/bare"

// Version is the protocol version, which the socket's URL has to state.
const Version = 8

// A Message comes from the engine. It is one of [Init], [Commands],
// [Recorded], [Ping], [Request], [Chunk], [Abort] and [Upgrade].
type Message any

// Init is sent when the engine has accepted the envoy.
type Init struct{}

// Commands start and stop actors. The envoy must answer each with an [Event] and an [Ack].
type Commands []Command

// A Command starts or stops one run of an actor.
type Command struct {
	Run   Run
	Index uint64
	Start bool
	// Type and Key identify the actor. They are set only if Start is true.
	Type, Key string
	// Destroy marks a stop after which the actor no longer exists.
	Destroy bool
}

// A Run is an actor from one start to the next stop.
type Run struct {
	Actor      string
	Generation uint32
}

// Recorded lists the runs whose [Stopped] event the engine has stored.
type Recorded []Run

// A Ping must be answered with a [Pong].
type Ping struct{ Time uint64 }

// A RequestID identifies the messages that belong to one tunnelled request.
type RequestID [8]byte

// Request starts an HTTP request. If Chunked, the body goes on in [Chunk] messages.
type Request struct {
	ID                  RequestID
	Actor, Method, Path string
	// Header has lower-case keys. It holds the sender's token: never log it.
	Header  map[string]string
	Body    []byte
	Chunked bool
}

// Chunk is a piece of a request's body.
type Chunk struct {
	ID   RequestID
	Body []byte
	Last bool
}

// Abort says that the rest of a request's body will not come.
type Abort struct{ ID RequestID }

// Upgrade asks for a WebSocket to an actor.
type Upgrade struct{ ID RequestID }

// Decode parses one message from the engine. Bodies alias data. It returns
// nil for a kind of message that a Node has no use for.
func Decode(data []byte) (Message, error) {
	r := bare.NewReader(data)
	var m Message
	switch r.Uint() {
	case 0:
		m = Init{}
	case 1:
		var commands Commands
		r.List(func() { commands = append(commands, readCommand(r)) })
		m = commands
	case 2:
		m = readRecorded(r)
	case 4:
		m = readTunnel(r)
	case 5:
		m = Ping{Time: r.U64()}
	}
	if err := r.Err(); err != nil {
		return nil, err
	}
	return m, nil
}

func readRun(r *bare.Reader) Run {
	return Run{Actor: r.Str(), Generation: r.U32()}
}

func readRecorded(r *bare.Reader) (runs Recorded) {
	r.List(func() {
		if run := readRun(r); r.U64() == indexStopped {
			runs = append(runs, run)
		}
	})
	return runs
}

func readCommand(r *bare.Reader) Command {
	const reasonDestroy = 2
	c := Command{Run: readRun(r), Index: r.U64()}
	switch r.Uint() {
	case 0:
		c.Start, c.Type, c.Key = true, r.Str(), string(r.OptData())
		r.U64()                       // time of creation
		r.OptData()                   // input
		r.List(func() { r.Fixed(8) }) // hibernating requests
		if r.Bool() {
			skipPreload(r)
		}
	case 1:
		c.Destroy = r.Uint() == reasonDestroy
	default:
		r.Fail()
	}
	return c
}

// skipPreload passes over key-value entries that the engine sends ahead.
func skipPreload(r *bare.Reader) {
	r.List(func() {
		r.Data() // key
		r.Data() // value
		r.Data() // version
		r.U64()  // time of update
	})
	r.List(func() { r.Data() }) // keys asked for
	r.List(func() { r.Data() }) // prefixes asked for
}

func readTunnel(r *bare.Reader) Message {
	id := RequestID(r.Fixed(len(RequestID{})))
	r.U16() // index within the request
	switch r.Uint() {
	case 0:
		req := Request{ID: id, Actor: r.Str()}
		if r.Bool() {
			r.U32() // generation
		}
		req.Method, req.Path, req.Header = r.Str(), r.Str(), r.StrMap()
		req.Body, req.Chunked = r.OptData(), r.Bool()
		return req
	case 1:
		return Chunk{ID: id, Body: r.Data(), Last: r.Bool()}
	case 2, 3:
		return Abort{ID: id}
	case 5:
		return Upgrade{ID: id}
	}
	return nil
}
