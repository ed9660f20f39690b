// Package mesh carries Handoffs between machines through a Rivet engine, as
// pi-xfer does.
//
// Each name on the Mesh is an actor in the engine. A [Client] sends by making an HTTP request to the engine's
// gateway, which tunnels it over a WebSocket to the [Node] that hosts the actor. The engine stores no
// Handoff, and may deliver one twice, so the caller must store, retry and deduplicate.
//
// A process that hosts actors is a runner, or an envoy in the engine's socket protocol. The engine groups
// runners into pools, and may start an actor on any runner of the actor's pool. pi-xfer's Nodes are built on
// rivetkit, Rivet's JavaScript library, so they are called rivetkit Nodes here.
//
// Start with [Transport] for sending, and with [Client.Join] for receiving.
package mesh

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
)

// Source says where the Mesh's settings come from. If Engine is set, File is
// not read. Namespace, Token and Pool are taken literally, and override File's.
type Source struct {
	File, Engine, Namespace, Token, Pool string
}

// A Client talks to one engine. It is safe for concurrent use.
type Client struct {
	endpoint         *url.URL
	namespace, token setting
	lastToken        atomic.Pointer[resolvedToken]
	pool             string // empty for one pool per Node
	http             *http.Client
	pageSize         int
}

// NewClient reads the settings and returns a Client. It neither contacts the engine nor resolves the token.
// The Client resolves the token when it needs it, and caches the result for a minute.
func NewClient(src Source) (*Client, error) {
	c, err := configure(src)
	if err != nil {
		return nil, fmt.Errorf("mesh is not configured: %w", err)
	}
	c.pageSize = 100 // the engine's default, so never above its limit
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = describeAtOnce
	c.http = &http.Client{
		Transport: transport,
		// A redirect would take the token to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, nil
}

func configure(src Source) (c *Client, err error) {
	if src.Engine != "" {
		c = new(Client)
		if c.endpoint, err = parseEndpoint(src.Engine); err != nil {
			return nil, fmt.Errorf("--engine %w", err)
		}
	} else if c, err = readConfig(src.File); err != nil {
		return nil, err
	}
	if src.Namespace != "" {
		c.namespace = literal(src.Namespace)
	}
	if src.Token != "" {
		c.token = literal(src.Token)
	}
	c.pool = cmp.Or(strings.TrimSpace(src.Pool), c.pool)
	return c, nil
}

func readConfig(path string) (*Client, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(`%s does not exist; create it with {"endpoint": "https://ENGINE", "token": "$RIVET_TOKEN"}, or pass --engine URL`, path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; make it a readable file, or pass --engine URL", err)
	}
	c, err := parseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; correct the file, or pass --engine URL", path, err)
	}
	return c, nil
}

// parseConfig parses mesh.config.json. Its errors never quote the file, because any part of it may be the
// token.
func parseConfig(data []byte) (*Client, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var file struct {
		Endpoint  string          `json:"endpoint"`
		Namespace json.RawMessage `json:"namespace"`
		Token     setting         `json:"token"`
		Pool      *string         `json:"pool"`
	}
	err := json.Unmarshal(data, &file)
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON in UTF-8", 1+bytes.Count(data[:e.Offset], []byte("\n")))
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
		return nil, fmt.Errorf("%q must be a string", e.Field)
	}
	if err != nil {
		return nil, errors.New("it must hold a JSON object")
	}

	c := &Client{token: file.Token}
	if c.endpoint, err = parseEndpoint(file.Endpoint); err != nil {
		return nil, fmt.Errorf(`"endpoint" %w`, err)
	}
	// Like pi-xfer, ignore a namespace that is not a string.
	_ = json.Unmarshal(file.Namespace, &c.namespace)
	if strings.HasPrefix(string(c.namespace), "!") {
		return nil, errors.New(`"namespace" cannot be a !command, only text or a $VARIABLE`)
	}
	if file.Pool != nil {
		if c.pool = strings.TrimSpace(*file.Pool); c.pool == "" {
			return nil, errors.New(`"pool" must be a name, or be left out`)
		}
	}
	return c, nil
}

func parseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("must be the engine's URL, starting with http:// or https://")
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("must not hold a user, a password or a query: give the namespace and the token separately")
	}
	return u, nil
}

// Warning returns a warning for the user if the token and Handoffs would cross a network unencrypted.
// Otherwise it returns "".
func (c *Client) Warning() string {
	host := c.endpoint.Hostname()
	addr, _ := netip.ParseAddr(host)
	if c.endpoint.Scheme == "https" || addr.IsLoopback() || strings.EqualFold(host, "localhost") {
		return ""
	}
	return fmt.Sprintf("%s is plain HTTP, so the network can read the token and every message; use https://, a VPN or an SSH tunnel", c.endpoint)
}
