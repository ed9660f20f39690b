package webhook

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	// minSecret is the minimum length of a signing secret, in bytes, that Standard Webhooks allows.
	minSecret  = 24
	makeSecret = `make one with: echo "whsec_$(openssl rand -base64 32)"`
)

// config is the plugin's config table. Any value in it may be a secret, even if only because the user
// put it under the wrong key. So errors name keys, and never quote a value.
type config struct {
	URL        string            `json:"url"`
	URLEnv     string            `json:"url_env"`
	Format     string            `json:"format"`
	Document   bool              `json:"document"`
	Reply      bool              `json:"reply"`
	SecretEnv  string            `json:"secret_env"`
	SecretFile string            `json:"secret_file"`
	Headers    map[string]string `json:"headers"`
}

func (w *handler) Configure(c sdk.Config) (err error) {
	config := config{Format: "record"}
	if err := c.Decode(&config); err != nil {
		return err
	}
	var known bool
	if w.format, known = formats[strings.ToLower(config.Format)]; !known {
		return errors.New(`format: not a choice; use "record", "slack", "discord" or "ntfy"`)
	}
	if w.reply = config.Reply; w.reply && w.format.chat {
		return errors.New(`reply: a chat service sends no reply; remove this key, or use format = "record"`)
	}
	if w.header, err = config.header(w.format); err != nil {
		return err
	}
	if w.url, err = config.endpoint(); err != nil {
		return err
	}
	signingSecret, err := w.loadSecret(config, c.Dir)
	secrets := secretsOf(w.url, config.Headers, signingSecret)
	w.name = w.url.Host
	if config.URLEnv != "" { // The host may be the secret part.
		w.name, secrets = "$"+config.URLEnv, append(secrets, w.url.Hostname())
	}
	w.secrets, w.document = secret.NewMask(secrets...), config.Document
	if query := w.format.query; query != "" {
		w.url.RawQuery = strings.TrimPrefix(w.url.RawQuery+"&"+query, "&")
	}
	return err
}

func (c config) endpoint() (*url.URL, error) {
	key, text := "url", c.URL
	switch {
	case c.URL != "" && c.URLEnv != "":
		return nil, errors.New("url_env: url is set too; keep one of them")
	case c.URLEnv != "":
		if key, text = "url_env", os.Getenv(c.URLEnv); text == "" {
			return nil, sdk.RetryAfter(errors.New("url_env: the variable that it names is empty or not set; export it where the daemon starts"), time.Second)
		}
	case c.URL == "":
		return nil, errors.New(`url: missing; add one, such as url = "https://example.com/hook", or name a variable that holds it in url_env`)
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("%s: not a valid URL; write https://HOST/PATH or http://HOST/PATH, and percent-encode special characters", key)
	}
	return u, nil
}

func (c config) header(f format) (http.Header, error) {
	header := http.Header{"Content-Type": {f.contentType}, "User-Agent": {cmp.Or(f.userAgent, "xfer-adapterd")}}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		switch lower := strings.ToLower(name); {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, errors.New(`headers: a name holds a space, a colon or the like; write headers = { Name = "value" }`)
		case !httpguts.ValidHeaderFieldValue(c.Headers[name]):
			return nil, fmt.Errorf("headers: the value of %s holds a line break or another control character; remove it", name)
		case strings.HasPrefix(lower, "webhook-"), lower == "host", lower == "content-length", lower == "transfer-encoding":
			return nil, fmt.Errorf("headers: the plugin sets %s itself; remove it", name)
		}
		header.Set(name, c.Headers[name])
	}
	return header, nil
}

// loadSecret sets the signer, if a secret is configured, and returns the secret.
func (w *handler) loadSecret(c config, dir string) (text string, err error) {
	var key string
	switch {
	case c.SecretEnv != "" && c.SecretFile != "":
		return "", errors.New("secret_env: secret_file is set too; keep one of them")
	case c.SecretEnv != "":
		if key, text = "secret_env", os.Getenv(c.SecretEnv); text == "" {
			return "", sdk.RetryAfter(errors.New("secret_env: the variable that it names is empty or not set; export it where the daemon starts, or use secret_file"), time.Second)
		}
	case c.SecretFile != "":
		path := c.SecretFile
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		data, err := os.ReadFile(path)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return "", sdk.RetryAfter(fmt.Errorf("secret_file: %w; give the path of a file that holds the secret, relative to %s", pathErr.Err, dir), time.Second)
		}
		key, text = "secret_file", string(data)
	default:
		return "", nil
	}
	text = strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")), "whsec_")
	if w.signer, err = standardwebhooks.NewWebhook(text); err != nil {
		return "", fmt.Errorf("%s: the secret must be base64, with or without whsec_ before it; %s", key, makeSecret)
	}
	w.weakSecret.Store(base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(text, "="))) < minSecret)
	return text, nil
}
