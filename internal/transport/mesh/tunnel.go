package mesh

import (
	"net/http"
	"strconv"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/envoy"
)

const (
	// uploadTimeout is how long a chunked body may stall before its request is dropped.
	uploadTimeout = 30 * time.Second
	// maxUploads limits how many refused requests may still have their bodies read.
	maxUploads = 4096
)

// A call is the state of one tunnelled request, from its first message until its response is sent.
type call struct {
	envoy.Request
	limit    int   // the maximum size of its body, in bytes
	reserved int64 // its share of the responder's budget
	// refusal, if set, is the response to send. It is sent only after the body has ended, since a sender that
	// is still writing would see only a broken connection.
	refusal  *response
	consumed int       // bytes of chunks so far
	sent     uint16    // messages to the engine so far
	touched  time.Time // when its last chunk came
}

// begin admits or refuses a request. It never waits for memory, because the read loop also has to answer
// pings.
func (conn *connection) begin(req envoy.Request) {
	conn.dropUpload(req.ID) // the engine may start a request again
	e := encodingOf(req)
	c := &call{Request: req, limit: len(req.Body), touched: time.Now()}
	if req.Chunked {
		c.limit = conn.responder.opts.MaxBody
		if length, err := strconv.Atoi(req.Header["content-length"]); err == nil {
			c.limit = max(length, len(req.Body))
		}
	}
	switch weight := int64(max(c.limit, minWeight)); {
	case !conn.responder.serves(req.Actor):
		conn.refuse(c, e.fail(http.StatusServiceUnavailable, codeMisplaced, "the request reached the Node of another name"))
	case c.limit > conn.responder.opts.MaxBody:
		conn.refuse(c, conn.responder.tooLarge(e))
	case !conn.responder.budget.TryAcquire(weight):
		conn.refuse(c, e.fail(http.StatusTooManyRequests, codeBusy, "it is busy with other messages; try again"))
	default:
		c.reserved = weight
	}
	if req.Chunked && (c.refusal == nil || len(conn.uploads) < maxUploads) {
		conn.uploads[req.ID] = c
	} else {
		conn.dispatch(c)
	}
}

func (conn *connection) refuse(c *call, r response) {
	conn.responder.budget.Release(c.reserved)
	c.refusal, c.reserved, c.Body = &r, 0, nil
}

func (conn *connection) extend(chunk envoy.Chunk) {
	c := conn.uploads[chunk.ID]
	if c == nil {
		return
	}
	if c.refusal == nil && len(c.Body)+len(chunk.Body) > c.limit {
		conn.refuse(c, conn.responder.tooLarge(encodingOf(c.Request)))
	}
	if c.refusal == nil {
		c.Body = append(c.Body, chunk.Body...)
	}
	if chunk.Last {
		delete(conn.uploads, c.ID)
		conn.dispatch(c)
		return
	}
	c.consumed, c.touched = c.consumed+len(chunk.Body), time.Now()
	conn.send(envoy.Window(c.ID, c.sent, c.consumed))
	c.sent++
}

func (conn *connection) dropUpload(id envoy.RequestID) {
	if c := conn.uploads[id]; c != nil {
		delete(conn.uploads, id)
		conn.responder.budget.Release(c.reserved)
	}
}

// dropUploads drops the requests whose bodies have stalled for at least d.
func (conn *connection) dropUploads(d time.Duration) {
	for id, c := range conn.uploads {
		if time.Since(c.touched) >= d {
			conn.dropUpload(id)
		}
	}
}

// dispatch answers a call whose body has ended. It serves the call in a new goroutine, so that the read loop
// goes on.
func (conn *connection) dispatch(c *call) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.draining {
		conn.refuse(c, encodingOf(c.Request).fail(http.StatusServiceUnavailable, codeRefused, "it is shutting down"))
	}
	if c.refusal != nil {
		conn.respond(c, *c.refusal)
		return
	}
	conn.serving.Go(func() {
		defer conn.responder.budget.Release(c.reserved)
		conn.respond(c, conn.responder.serve(c.Request))
	})
}

func (conn *connection) respond(c *call, r response) {
	r.header[headerRunner] = conn.key
	r.header["content-length"] = strconv.Itoa(len(r.body))
	conn.send(envoy.Response(c.ID, c.sent, r.status, r.header, r.body))
}
