package mesh

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// maxReply bounds what is read of any answer from the engine or a Node.
const maxReply = 4 << 20

// A problem is a failure with a known remedy.
type problem struct {
	what, fix string
	// lasting is true if someone has to act, because retrying will not fix the problem.
	lasting bool
	cause   error
}

func (p *problem) Error() string { return p.what + "; " + p.fix }
func (p *problem) Unwrap() error { return p.cause }

func isLasting(err error) bool {
	p, ok := errors.AsType[*problem](err)
	return ok && p.lasting
}

// A remoteError is an error that the engine or a Node answered with.
type remoteError struct {
	status  int
	Group   string `json:"group"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *remoteError) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("the engine answered HTTP %d", e.status)
	}
	return fmt.Sprintf("%s (%s)", e.Message, e.name())
}

func (e *remoteError) name() string { return e.Group + "." + e.Code }

// errorName returns the group.code of the remoteError in err, if there is one.
func errorName(err error) string {
	if e, ok := errors.AsType[*remoteError](err); ok {
		return e.name()
	}
	return ""
}

// A session is a Client with its settings resolved, for one operation.
type session struct {
	client           *Client
	namespace, token string
}

func (c *Client) open(ctx context.Context) (*session, error) {
	namespace, err := c.namespace.resolve(ctx)
	if err != nil {
		return nil, unusable("namespace", err)
	}
	token, err := c.resolveToken(ctx)
	if err != nil {
		return nil, unusable("token", err)
	}
	token = strings.TrimSpace(token)
	// The token must be valid inside the name of a WebSocket subprotocol.
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == ',' }) {
		return nil, unusable("token", &problem{what: "it holds a space, a comma, a line break or a character outside ASCII", fix: "give the token alone"})
	}
	return &session{client: c, namespace: cmp.Or(namespace, "default"), token: token}, nil
}

// tokenLifetime is how long a resolved token is cached. Without the cache, each retry by the outbox would run
// the token's command, which may call a password manager.
const tokenLifetime = time.Minute

type resolvedToken struct {
	value string
	at    time.Time
}

func (c *Client) resolveToken(ctx context.Context) (string, *problem) {
	if last := c.lastToken.Load(); last != nil && time.Since(last.at) < tokenLifetime {
		return last.value, nil
	}
	token, err := c.token.resolve(ctx)
	if err == nil {
		c.lastToken.Store(&resolvedToken{value: token, at: time.Now()})
	}
	return token, err
}

func unusable(key string, p *problem) error {
	return &problem{what: fmt.Sprintf("mesh is not configured: %s: %s", key, p.what), fix: p.fix, lasting: true}
}

// quote makes text from the network safe to show. It masks the token, neutralises control characters, and
// shortens the text.
func (s *session) quote(text string) string {
	if s.token != "" {
		text = strings.ReplaceAll(text, s.token, "[token]")
	}
	return inert.Short(text, 400)
}

// url returns the address of path, whose segments are already escaped.
func (s *session) url(path string, query url.Values) string {
	return strings.TrimRight(s.client.endpoint.String(), "/") + path + "?" + strings.ReplaceAll(query.Encode(), "+", "%20")
}

// rest calls the engine's REST API with a JSON body. It decodes the JSON response into out, unless out is
// nil.
func (s *session) rest(ctx context.Context, method, path string, query url.Values, body []byte, out any) (http.Header, error) {
	if query == nil {
		query = url.Values{}
	}
	query.Set("namespace", s.namespace)
	header := http.Header{"Content-Type": {"application/json"}}
	if s.token != "" {
		header.Set("Authorization", "Bearer "+s.token)
	}
	reply, header, err := s.do(ctx, method, s.url(path, query), header, body)
	if err == nil && out != nil && json.Unmarshal(reply, out) != nil {
		return nil, s.notAnEngine()
	}
	return header, err
}

// gateway posts a BARE body to the named Node.
func (s *session) gateway(ctx context.Context, name, path string, body []byte) ([]byte, http.Header, error) {
	query := url.Values{"rvt-namespace": {s.namespace}, "rvt-method": {"get"}, "rvt-key": {name}}
	header := http.Header{"Content-Type": {"application/octet-stream"}}
	header.Set(headerEncoding, string(encodingBARE))
	if s.token != "" {
		header.Set("X-Rivet-Token", s.token)
	}
	return s.do(ctx, http.MethodPost, s.url("/gateway/"+actorType+path, query), header, body)
}

func (s *session) do(ctx context.Context, method, address string, header http.Header, body []byte) ([]byte, http.Header, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	req.Header = header
	resp, err := s.client.http.Do(req)
	if err != nil {
		return nil, nil, s.unreachable(err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return nil, nil, s.unreachable(err)
	}
	if resp.StatusCode/100 != 2 {
		e := decodeError(reply)
		e.status, e.Group, e.Code, e.Message = resp.StatusCode, s.quote(e.Group), s.quote(e.Code), s.quote(e.Message)
		return nil, nil, s.explain(e)
	}
	return reply, resp.Header, nil
}

// explain wraps the errors that any request can get, such as a rejected token, in a problem that says how to
// fix them. It returns other errors unchanged.
func (s *session) explain(e *remoteError) error {
	p := &problem{lasting: true, cause: e}
	switch {
	case e.status == http.StatusUnauthorized, e.status == http.StatusForbidden, e.Group == "auth", e.name() == "api.forbidden":
		p.what = fmt.Sprintf("the engine at %s rejected the token", s.client.endpoint)
		if s.token == "" {
			p.what = fmt.Sprintf("the engine at %s wants a token, and none was given", s.client.endpoint)
		}
		p.fix = `give the engine's token as --token, or as "token" in mesh.config.json, which is not read with --engine`
	case e.name() == "namespace.not_found":
		p.what = fmt.Sprintf("the engine at %s has no namespace %q", s.client.endpoint, s.quote(s.namespace))
		p.fix = `correct "namespace" in mesh.config.json, or --namespace`
	case e.status/100 == 3:
		p.what = fmt.Sprintf("%s redirects elsewhere", s.client.endpoint)
		p.fix = `set "endpoint" in mesh.config.json, or --engine, to the engine's final URL`
	default:
		return e
	}
	return p
}

func (s *session) unreachable(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	why := s.quote(err.Error())
	if errors.Is(err, context.DeadlineExceeded) {
		why = "timeout"
	}
	return &problem{
		what:  fmt.Sprintf("no answer from the engine at %s (%s)", s.client.endpoint, why),
		fix:   "check that it is running and that this machine can reach it",
		cause: err,
	}
}

func (s *session) notAnEngine() error {
	return &problem{
		what: fmt.Sprintf("%s does not answer like a Rivet engine", s.client.endpoint),
		fix:  `check "endpoint" in mesh.config.json, or --engine`,
	}
}
