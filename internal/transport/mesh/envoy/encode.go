package envoy

import "github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/bare"

// Tags of the messages to the engine.
const (
	tagMetadata = 0
	tagEvents   = 1
	tagAck      = 2
	tagStopping = 3
	tagPong     = 4
	tagTunnel   = 6
)

// Metadata is an envoy's first message. It names the type of actor it hosts.
func Metadata(actorType string) []byte {
	return bare.Message{tagMetadata}.Bool(true).StrMap(map[string]string{actorType: "{}"}).Bool(false)
}

// Pong answers p.
func Pong(p Ping) []byte {
	return bare.Message{tagPong}.U64(p.Time)
}

// Stopping tells the engine to place no more actors on this envoy.
func Stopping() []byte {
	return []byte{tagStopping}
}

// Ack tells the engine not to send c again.
func Ack(c Command) []byte {
	return checkpoint(tagAck, c.Run, c.Index)
}

// An Event reports the state of a [Run].
//
// The engine ignores an event whose index it has already seen. We send at most two events for a run, so their
// indexes are fixed. Any event can therefore be resent safely, and a new process can stop a run that its
// predecessor started.
type Event []byte

const (
	indexStarted = 0
	indexStopped = 1
)

// Running returns the event that answers a start command with success.
func Running(run Run) Event {
	return Event(checkpoint(tagEvents, run, indexStarted).Uint(1).Uint(0))
}

// Declined returns the event that answers a start command with a failure. The engine is then free to place
// the actor on another envoy.
func Declined(run Run, why string) Event {
	return Event(checkpoint(tagEvents, run, indexStarted).Uint(1).Uint(1).Uint(1).Bool(true).Str(why))
}

// Stopped returns the event that answers a stop command. Sending it without such a command destroys the
// actor.
func Stopped(run Run) Event {
	return Event(checkpoint(tagEvents, run, indexStopped).Uint(1).Uint(1).Uint(0).Bool(false))
}

// checkpoint starts a message that is a list of one item about run.
func checkpoint(tag byte, run Run, index uint64) bare.Message {
	return bare.Message{tag}.Uint(1).Str(run.Actor).U32(run.Generation).U64(index)
}

// Response answers a [Request]. index is the number of messages already sent for that request.
func Response(id RequestID, index uint16, status int, header map[string]string, body []byte) []byte {
	return tunnel(id, index, 0).U16(uint16(status)).StrMap(header).Bool(true).Data(body).Bool(false)
}

// Window lets the engine send more of a chunked body. consumed is the total number of bytes read so far, and
// index is as for [Response].
func Window(id RequestID, index uint16, consumed int) []byte {
	return tunnel(id, index, 3).U64(uint64(consumed))
}

// RefuseUpgrade answers an [Upgrade] by closing the WebSocket.
func RefuseUpgrade(id RequestID, why string) []byte {
	const policyViolation = 1008
	return tunnel(id, 0, 8).Bool(true).U16(policyViolation).Bool(true).Str(why).Bool(false)
}

func tunnel(id RequestID, index uint16, kind uint64) bare.Message {
	return bare.Message{tagTunnel}.Fixed(id[:]).U16(index).Uint(kind)
}
