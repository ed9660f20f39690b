package mesh

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"unicode/utf16"

	"golang.org/x/sync/semaphore"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/envoy"
)

const (
	// bodyBudget limits the total size of the bodies of all requests in flight. Each request counts as at
	// least minWeight bytes, which also limits the number of requests.
	bodyBudget = 64 << 20
	minWeight  = 64 << 10
	// maxDescription is pi-xfer's limit, in UTF-16 units.
	maxDescription = 500
)

// The error group and codes that our Nodes respond with. Every code except codeFailed means that nothing was
// stored.
const (
	errorGroup    = "xfer"
	codeRefused   = "refused"
	codeBusy      = "busy"
	codeMisplaced = "misplaced"
	codeFailed    = "failed"
)

// A responder is the part of a Node that implements its actor. It answers the engine's commands and the
// senders' requests, and keeps its state across reconnections.
type responder struct {
	opts   NodeOptions
	budget *semaphore.Weighted

	mu      sync.Mutex
	actorID string
	here    bool        // the actor runs in this process
	last    envoy.Event // the latest event, resent on each connection in case it was lost
}

func newResponder(opts NodeOptions) *responder {
	return &responder{opts: opts, budget: semaphore.NewWeighted(bodyBudget)}
}

// wait gives the requests in flight a while to finish.
func (r *responder) wait() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = r.budget.Acquire(ctx, bodyBudget)
}

// expect records the id of this Node's actor before the engine starts it. This is needed because the engine
// sends no start command to a runner that reconnects under its old key, only requests.
func (r *responder) expect(actorID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.actorID != actorID {
		r.actorID, r.here, r.last = actorID, false, nil
	}
}

// hosted returns the actor's id if it runs here.
func (r *responder) hosted() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.here {
		return ""
	}
	return r.actorID
}

// serves reports whether a request to actorID is for this Node. If so, it also records that the actor runs
// here.
func (r *responder) serves(actorID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.here = r.here || actorID == r.actorID
	return actorID == r.actorID
}

func (r *responder) lastEvent() envoy.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

// obey applies the command c. It returns the event that answers c, and whether c is about this Node's actor.
func (r *responder) obey(c envoy.Command) (event envoy.Event, own bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case c.Start && c.Type == actorType && c.Key == actorKey(r.opts.Name):
		r.actorID, r.here, r.last = c.Run.Actor, true, envoy.Running(c.Run)
	case c.Start:
		return envoy.Declined(c.Run, "this runner holds another name"), false
	case c.Run.Actor == r.actorID:
		r.here, r.last = false, envoy.Stopped(c.Run)
	default:
		return envoy.Stopped(c.Run), false
	}
	return r.last, true
}

// A response answers a tunnelled request.
type response struct {
	status int
	header map[string]string
	body   []byte
}

// encodingOf returns the encoding that req asks for. Like rivetkit, it assumes JSON.
func encodingOf(req envoy.Request) encoding {
	if e := encoding(req.Header[headerEncoding]); e == encodingBARE || e == encodingCBOR {
		return e
	}
	return encodingJSON
}

func (e encoding) respond(status int, body []byte) response {
	return response{status: status, header: map[string]string{"content-type": e.contentType()}, body: body}
}

func (e encoding) fail(status int, code, message string) response {
	return e.respond(status, e.encodeError(&remoteError{Group: errorGroup, Code: code, Message: inert.Short(message, 400)}))
}

func (r *responder) tooLarge(e encoding) response {
	return e.fail(http.StatusRequestEntityTooLarge, codeRefused, fmt.Sprintf("the message is too large: the limit is %d bytes", r.opts.MaxBody))
}

// serve answers a request whose body is complete.
func (r *responder) serve(req envoy.Request) response {
	e := encodingOf(req)
	path, _, _ := strings.Cut(req.Path, "?")
	switch req.Method + " " + path {
	case "POST " + pathQueue:
		return r.receive(e, req.Body)
	case "POST " + pathGet:
		description := strings.ToValidUTF8(r.opts.Description(), "\ufffd")
		return e.respond(http.StatusOK, e.encodeOutput(description))
	case "POST " + pathSet:
		return r.setDescription(e, req.Body)
	}
	notFound := &remoteError{Group: "actor", Code: "action_not_found", Message: "this Node has no such queue or action"}
	return e.respond(http.StatusNotFound, e.encodeError(notFound))
}

func (r *responder) receive(e encoding, body []byte) response {
	message, err := e.decodeHandoff(body)
	if err != nil {
		return e.fail(http.StatusBadRequest, codeRefused, err.Error())
	}
	if message.To != "" && message.To != r.opts.Name {
		return e.fail(http.StatusBadRequest, codeRefused, fmt.Sprintf("this is %q, and the message is addressed to another name", r.opts.Name))
	}
	label, err := r.opts.Receive(message)
	if refusal, ok := errors.AsType[*handoff.Refusal](err); ok {
		if refusal.Temporary {
			return e.fail(http.StatusInsufficientStorage, codeRefused, refusal.Reason)
		}
		return e.fail(http.StatusBadRequest, codeRefused, refusal.Reason)
	}
	if err != nil {
		r.opts.Logger.Error("could not store a message from the Mesh", "id", inert.Short(message.ID, 80), "error", err)
		return e.fail(http.StatusInternalServerError, codeFailed, "it could not store the message; see its log")
	}
	resp := e.respond(http.StatusOK, e.encodeCompleted())
	if label == nil {
		return resp
	}
	for key, value := range map[string]string{headerVerification: label.Verification, headerMethod: string(label.Method), headerReason: string(label.Reason)} {
		if value != "" {
			resp.header[key] = inert.Line(value)
		}
	}
	return resp
}

func (r *responder) setDescription(e encoding, body []byte) response {
	description, err := e.decodeArg(body)
	if err != nil {
		return e.fail(http.StatusBadRequest, codeRefused, err.Error())
	}
	description = strings.TrimSpace(description)
	// Check the length in bytes first, to avoid converting a huge string to UTF-16.
	if len(description) > 3*maxDescription || len(utf16.Encode([]rune(description))) > maxDescription {
		return e.fail(http.StatusBadRequest, codeRefused, fmt.Sprintf("a description has at most %d characters", maxDescription))
	}
	if err := r.opts.SetDescription(description); err != nil {
		r.opts.Logger.Error("could not store a description from the Mesh", "error", err)
		return e.fail(http.StatusInternalServerError, codeFailed, "it could not store the description; see its log")
	}
	return e.respond(http.StatusOK, e.encodeOutput(description))
}
