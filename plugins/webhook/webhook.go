// Package webhook is the built-in plugin that POSTs each Handoff to a URL: its
// record, signed as the Standard Webhooks specification describes, or a message
// for Slack, Discord or ntfy.
//
// Errors hold no secret of the config. docs/handlers.md lists the config
// keys, and what each answer leads to.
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
	// maxDrain is how much is read of an answer that is not a reply, which keeps
	// its connection usable.
	maxDrain = 64 << 10
	// maxReason is how many characters of a refusal's body an error quotes.
	maxReason = 200
	// chatPause follows a 429 with no Retry-After. It is the time in which ntfy,
	// which sends none, allows one more request.
	chatPause = 5 * time.Second
	// ntfyDailyQuota is in the 429 with which ntfy says that the day's messages are
	// used up, and quotaPause follows that. Each server chooses when its day ends.
	ntfyDailyQuota = `"code":42908`
	quotaPause     = time.Hour
)

// New returns the plugin's handler. It is an [sdk.Configurer], whose Configure
// changes nothing outside the handler.
func New() sdk.Handler {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns // There is one host.
	return &handler{transport: transport}
}

type handler struct {
	// A bare transport follows no redirect, and keeps the URL out of its errors.
	transport *http.Transport
	url       *url.URL
	header    http.Header
	format    format
	reply     bool
	document  bool                      // a chat message includes the document
	signer    *standardwebhooks.Webhook // nil if there is no secret

	name    string // what errors call the endpoint
	secrets secret.Mask

	weakSecret atomic.Bool // until the warning is given
	// gone is the answer with which the endpoint asked for no more requests.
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

// refusal is the error for an answer that is not a 2xx.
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
	case code == http.StatusTooManyRequests && w.format.chat: // The limit is on all Handoffs alike.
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
	body := w.format.body(h)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = w.header.Clone()
	if user := w.url.User; user != nil && req.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	// The Handoff's own id will not do: the sender chooses it.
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

// discreet keeps the errors that cannot hold a secret. Others quote the bytes
// of the answer, which may echo the request.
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
