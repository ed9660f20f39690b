package mesh

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/bare"
)

// A Message is a Handoff in the form that the Mesh carries: a map of strings. pi-xfer reads only the first
// five fields, and may leave out To when it sends. None of the fields has been verified.
type Message struct {
	ID        string `json:"id"`
	From      string `json:"from"`
	To        string `json:"to"`
	Summary   string `json:"summary"`
	Document  string `json:"document"`
	ReplyTo   string `json:"reply_to,omitempty"`
	Hops      string `json:"hops,omitempty"`
	SignedAt  string `json:"signed_at,omitempty"`
	Signature string `json:"signature,omitempty"`
}

const (
	queueName = "handoff"
	pathQueue = "/queue/" + queueName
	pathGet   = "/action/getDescription"
	pathSet   = "/action/setDescription"

	headerEncoding = "x-rivet-encoding"
	// Our Nodes add these response headers, which rivetkit ignores.
	headerRunner       = "x-xfer-runner"
	headerVerification = "x-xfer-verification"
	headerMethod       = "x-xfer-method"
	headerReason       = "x-xfer-reason"

	// bareVersion is the version of rivetkit's client protocol.
	bareVersion = 4
)

// An encoding is one of the three formats in which rivetkit encodes a request and its response. The BARE
// format is an envelope around a CBOR value.
type encoding string

const (
	encodingJSON encoding = "json"
	encodingCBOR encoding = "cbor"
	encodingBARE encoding = "bare"
)

func (e encoding) contentType() string {
	if e == encodingJSON {
		return "application/json"
	}
	return "application/octet-stream"
}

// decode reads a request's body into request, a struct with one field. BARE carries
// only the value of that field, so field must point to it.
func (e encoding) decode(body []byte, request, field any) error {
	switch {
	case e == encodingBARE:
		return unwrap(body, field)
	case e == encodingCBOR:
		return cbor.Unmarshal(body, request)
	case !utf8.Valid(body):
		return errors.New("invalid UTF-8")
	}
	return json.Unmarshal(body, request)
}

// marshal encodes v as JSON for encodingJSON, and otherwise as CBOR. v must be a string, or a list, map or
// struct of strings, so that encoding cannot fail.
func (e encoding) marshal(v any) []byte {
	marshal := cbor.Marshal
	if e == encodingJSON {
		marshal = json.Marshal
	}
	data, _ := marshal(v)
	return data
}

func newBARE() bare.Message {
	return bare.Message{}.U16(bareVersion)
}

func readBARE(body []byte) *bare.Reader {
	r := bare.NewReader(body)
	if r.U16() < bareVersion {
		r.Fail()
	}
	return r
}

// unwrap decodes the CBOR value that a BARE body starts with.
func unwrap(body []byte, v any) error {
	r := readBARE(body)
	data := r.Data()
	if err := r.Err(); err != nil {
		return err
	}
	return cbor.Unmarshal(data, v)
}

func encodeHandoff(h Message) []byte {
	return newBARE().Data(encodingCBOR.marshal(h)).
		Bool(true).Str(queueName).
		Bool(true).Bool(false). // do not wait for a consumer
		Bool(false)             // no timeout
}

func (e encoding) decodeHandoff(body []byte) (Message, error) {
	var request struct {
		Body Message `json:"body"`
	}
	err := e.decode(body, &request, &request.Body)
	if err == nil && request.Body.ID == "" {
		err = errors.New("it has no id")
	}
	if err != nil {
		return Message{}, fmt.Errorf("malformed message: %w", err)
	}
	return request.Body, nil
}

func (e encoding) encodeCompleted() []byte {
	if e == encodingBARE {
		return newBARE().Str("completed").Bool(false)
	}
	return e.marshal(map[string]string{"status": "completed"})
}

func isCompleted(body []byte) bool {
	return readBARE(body).Str() == "completed"
}

func encodeNoArgs() []byte {
	return newBARE().Data(encodingCBOR.marshal([]string{}))
}

// decodeArg returns the argument of an action that takes one string.
func (e encoding) decodeArg(body []byte) (string, error) {
	var request struct {
		Args []*string `json:"args"`
	}
	err := e.decode(body, &request, &request.Args)
	if err != nil || len(request.Args) != 1 || request.Args[0] == nil {
		return "", errors.New("the action takes one string")
	}
	return *request.Args[0], nil
}

func (e encoding) encodeOutput(output string) []byte {
	if e == encodingBARE {
		return newBARE().Data(encodingCBOR.marshal(output))
	}
	return e.marshal(map[string]string{"output": output})
}

func (e encoding) encodeError(err *remoteError) []byte {
	if e == encodingBARE {
		return newBARE().Str(err.Group).Str(err.Code).Str(err.Message).Bool(false).Bool(false)
	}
	return e.marshal(err)
}

// decodeError reads a Node's error, in BARE, or the engine's, in JSON. For any
// other body the result is empty.
func decodeError(body []byte) *remoteError {
	var e remoteError
	if json.Unmarshal(body, &e) == nil {
		return &e
	}
	r := bare.NewReader(body)
	version := r.U16()
	e = remoteError{Group: r.Str(), Code: r.Str(), Message: r.Str()}
	if version != bareVersion || r.Err() != nil {
		return new(remoteError)
	}
	return &e
}
