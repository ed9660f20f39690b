// Package webhook is the built-in plugin that POSTs each Handoff to a URL. The body is either the
// Handoff's record or a chat message for Slack, Discord or ntfy. If a secret is configured, requests are
// signed as the Standard Webhooks specification describes.
//
// The plugin's errors never contain a secret from its config. Start reading at handler.Handle.
// docs/handlers.md lists the config keys, and the effect of each HTTP status.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	maxRetryAfter = 24 * time.Hour
	// maxDrain is how many bytes are read from a response that is not used as a reply. Reading the body
	// lets the connection be reused.
	maxDrain = 64 << 10
	// maxReason is how many characters of an error response's body are quoted in the error.
	maxReason = 200
	// chatPause is the pause after a chat service's 429 that has no Retry-After header. ntfy sends no
	// such header, and allows one more request after this long.
	chatPause = 5 * time.Second
	// ntfyDailyQuota appears in the body of ntfy's 429 when the daily message quota is used up. The
	// handler then pauses for quotaPause at a time, because each server chooses when its day ends.
	ntfyDailyQuota = `"code":42908`
	quotaPause     = time.Hour
)

// New returns the plugin's handler. The handler is an [sdk.Configurer], and its Configure method has no
// side effects outside the handler.
func New() sdk.Handler {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns // There is one host.
	return &handler{transport: transport}
}

type handler struct {
	// Unlike an http.Client, a Transport does not follow redirects, and does not put the URL in its
	// errors.
	transport *http.Transport
	url       *url.URL
	header    http.Header
	format    format
	reply     bool
	document  bool                      // true if a chat message includes the document
	signer    *standardwebhooks.Webhook // nil if there is no secret

	name    string // the endpoint's name in error messages
	secrets secret.Mask

	weakSecret atomic.Bool // true if the secret is too short and the warning has not been logged yet
	// gone is set once a response has shown that the endpoint no longer exists. Handle then sends no
	// more requests, and returns this error as NotReady.
	gone atomic.Pointer[error]
}

func (w *handler) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	if w.weakSecret.Swap(false) {
		hclog.FromContext(ctx).Warn("the signing secret is under 24 bytes, and so easy to guess; " + makeSecret)
	}
	if gone := w.gone.Load(); gone != nil {
		return sdk.Result{}, sdk.NotReady(*gone)
	}
	req, err := w.request(ctx, h)
	if err != nil {
		return sdk.Result{}, fmt.Errorf("POST to %s: the request could not be made", w.name)
	}
	resp, err := w.transport.RoundTrip(req)
	if err != nil {
		return sdk.Result{}, w.networkError(ctx, err)
	}
	defer resp.Body.Close()
	succeeded := resp.StatusCode/100 == 2
	if succeeded && w.reply {
		return w.readReply(ctx, resp.Body)
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxDrain))
	if succeeded {
		return sdk.Result{}, nil
	}
	return sdk.Result{}, w.refusal(resp, string(body))
}

func (w *handler) readReply(ctx context.Context, body io.Reader) (sdk.Result, error) {
	text, err := io.ReadAll(io.LimitReader(body, sdk.MaxDocument+1))
	switch {
	case err != nil:
		return sdk.Result{}, w.networkError(ctx, err)
	case len(text) > sdk.MaxDocument:
		return sdk.Result{}, sdk.Permanent(fmt.Errorf("POST to %s: the answer is over 16 MiB, the limit for a reply", w.name))
	case !utf8.Valid(text):
		return sdk.Result{}, sdk.Permanent(fmt.Errorf("POST to %s: the answer is not UTF-8, and a reply must be", w.name))
	}
	return sdk.Result{Reply: &sdk.Reply{Document: string(text)}}, nil
}

// refusal returns the error for a response that is not a 2xx, marked to say whether and when to retry.
func (w *handler) refusal(resp *http.Response, body string) error {
	code := resp.StatusCode
	err := fmt.Errorf("POST to %s: %d %s", w.name, code, http.StatusText(code))
	// A redirect's body repeats its target, whose secrets we do not know.
	if reason := strings.Join(strings.Fields(w.secrets.Text(body)), " "); reason != "" && code/100 != 3 {
		err = fmt.Errorf("%w: %s", err, inert.Short(reason, maxReason))
	}
	delay := retryAfter(resp.Header.Get("Retry-After"))
	switch {
	case code == http.StatusTooManyRequests && strings.Contains(body, ntfyDailyQuota):
		return sdk.RetryAfter(sdk.NotReady(err), quotaPause)
	case code == http.StatusTooManyRequests && w.format.chat: // The limit applies to every Handoff, so pause the handler.
		return sdk.RetryAfter(sdk.NotReady(err), cmp.Or(max(delay, 0), chatPause))
	case code == http.StatusGone, code == http.StatusNotFound && w.format.chat:
		w.gone.Store(new(fmt.Errorf("%w; nothing more is posted until you correct the URL and run: xfer reload", err)))
	case code == http.StatusNotFound, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code/100 == 5:
		return sdk.RetryAfter(err, delay)
	case code/100 == 3:
		err = fmt.Errorf("%w; redirects are not followed, so set url to the final address", err)
	}
	return sdk.Permanent(err)
}

func (w *handler) networkError(ctx context.Context, err error) error {
	return fmt.Errorf("POST to %s: %s", w.name, w.secrets.Text(discreet(ctx, err).Error()))
}

func (w *handler) request(ctx context.Context, h sdk.Handoff) (*http.Request, error) {
	if !w.document { // The format "record" uses only h.Record.
		h.Body = ""
	}
	body, err := w.format.body(h)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = w.header.Clone()
	if user := w.url.User; user != nil && req.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	// Derive the webhook id from the record. The Handoff's own id is unsuitable, because the sender
	// chooses it.
	sum := sha256.Sum256(h.Record)
	id, now := "msg_"+hex.EncodeToString(sum[:16]), time.Now()
	req.Header.Set(standardwebhooks.HeaderWebhookID, id)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if w.signer != nil {
		signature, err := w.signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	return req, nil
}

// discreet returns err if it is of a type that cannot contain a secret, and otherwise a fixed
// description. Other errors can quote bytes of the response, which may echo the request.
func discreet(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errors.New("the endpoint does not speak TLS; check whether url should start with http://")
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return errors.New("the connection timed out")
	}
	return errors.New("the connection ended without a valid HTTP answer")
}

// retryAfter reads a Retry-After header, which is seconds or a date. The result
// is not positive if the header gives no delay.
func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), maxRetryAfter)
	}
	return 0
}
