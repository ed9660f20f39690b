package config

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// OnHandoff is the name of the handler behind up --on-handoff.
const OnHandoff = "on-handoff"

const (
	defaultTimeout     = 30 * time.Second
	defaultMaxAttempts = 8
	defaultBackoff     = time.Second
	maxConcurrency     = 256
	maxHandlerName     = 64
)

// A Handler is one configured use of a plugin.
type Handler struct {
	Name   string
	Plugin argv.Command
	SHA256 string
	// Env holds KEY=value pairs. PassEnv names variables of the daemon's own.
	Env, PassEnv []string
	// Config is the plugin's own table.
	Config json.RawMessage

	Rule        Rule
	Timeout     time.Duration
	MaxAttempts int
	Backoff     time.Duration
	Concurrency int
	Consume     bool
	// Answers says that tasks are this handler's to close: it replies, or consumes them.
	Answers bool
	// Replies says that it is known to reply.
	Replies bool
	// Vouch lets it forward an unverified Handoff as the daemon's own.
	Vouch bool
	// Git is the repository of which it gets a checkout of its own, if any.
	Git string
}

// Key returns the handler's place in the file.
func (h Handler) Key() string { return "handlers." + h.Name }

type handlerFile struct {
	Plugin      argv.Command      `toml:"plugin"`
	From        list              `toml:"from"`
	Verified    bool              `toml:"verified"`
	Methods     list              `toml:"methods"`
	Kinds       list              `toml:"kinds"`
	Until       moment            `toml:"until"`
	Timeout     duration          `toml:"timeout"`
	MaxAttempts count             `toml:"max_attempts"`
	Backoff     duration          `toml:"backoff"`
	Concurrency count             `toml:"concurrency"`
	Consume     *bool             `toml:"consume"`
	Vouch       bool              `toml:"vouch"`
	Git         string            `toml:"git"`
	SHA256      string            `toml:"sha256"`
	Env         map[string]string `toml:"env"`
	PassEnv     list              `toml:"pass_env"`
	Config      map[string]any    `toml:"config"`
}

// runsAgent reports whether the plugin is the built-in one that runs a coding agent.
func (f handlerFile) runsAgent() bool {
	return len(f.Plugin) > 0 && strings.EqualFold(f.Plugin[0], "agent")
}

// withAgentDefaults suits a turn that is long, and costs too much to repeat.
func (f handlerFile) withAgentDefaults() handlerFile {
	f.Timeout, f.MaxAttempts = cmp.Or(f.Timeout, duration(time.Hour)), cmp.Or(f.MaxAttempts, 1)
	f.Consume = cmp.Or(f.Consume, new(true))
	if f.Kinds == nil {
		f.Kinds = list{string(handoff.Task)}
	}
	return f
}

func (f handlerFile) handler(name string) (Handler, error) {
	if f.runsAgent() {
		f = f.withAgentDefaults()
	}
	h := Handler{
		Name: name, Plugin: f.Plugin, SHA256: strings.ToLower(f.SHA256), PassEnv: f.PassEnv, Consume: f.Consume != nil && *f.Consume, Vouch: f.Vouch, Git: f.Git,
		Timeout:     cmp.Or(time.Duration(f.Timeout), defaultTimeout),
		MaxAttempts: cmp.Or(int(f.MaxAttempts), defaultMaxAttempts),
		Backoff:     cmp.Or(time.Duration(f.Backoff), defaultBackoff),
		Concurrency: cmp.Or(int(f.Concurrency), 1),
	}
	const nameChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	dir, _ := f.Config["dir"].(string)
	digest, hexErr := hex.DecodeString(h.SHA256)
	switch {
	case name == "" || len(name) > maxHandlerName || strings.Trim(name, nameChars) != "":
		return h, fmt.Errorf("handlers.%q: name a handler with up to %d ASCII letters, digits, _ and -", name, maxHandlerName)
	case name == OnHandoff:
		return h, fmt.Errorf("%s: that name belongs to up --on-handoff; choose another", h.Key())
	case len(h.Plugin) == 0:
		return h, fmt.Errorf(`%s.plugin: missing; write "agent", "shell", "webhook", "inbox" or your plugin's command`, h.Key())
	case f.runsAgent() && len(f.From) == 0 && !f.Verified:
		return h, fmt.Errorf(`%s: whoever this handler lets through directs an agent that runs as you; add from = ["NAME"], or verified = true for any proven sender`, h.Key())
	case h.Concurrency > maxConcurrency:
		return h, fmt.Errorf("%s.concurrency: the limit is %d", h.Key(), maxConcurrency)
	case h.Git != "" && h.Concurrency > 1:
		return h, fmt.Errorf("%s.concurrency: a handler with git has one checkout, and so one task at a time; remove it", h.Key())
	case h.Git != "" && dir != "" && !filepath.IsLocal(dir):
		return h, fmt.Errorf("%s.config.dir: a handler with git works in a checkout of its own; name a folder inside that, or remove dir", h.Key())
	case h.SHA256 != "" && (hexErr != nil || len(digest) != 32):
		return h, fmt.Errorf("%s.sha256: must be the 64 hex digits that sha256sum prints", h.Key())
	}
	var err error
	if h.Rule, err = f.rule(); err != nil {
		return h, fmt.Errorf("%s.%w", h.Key(), err)
	}
	for _, variable := range slices.Sorted(maps.Keys(f.Env)) {
		if variable == "" || strings.Contains(variable, "=") || strings.Contains(variable+f.Env[variable], "\x00") {
			return h, fmt.Errorf("%s.env: %q cannot be an environment variable; remove any = from its name, and any NUL", h.Key(), variable)
		}
		h.Env = append(h.Env, variable+"="+f.Env[variable])
	}
	h.Answers, h.Replies = h.Consume || f.runsAgent(), f.runsAgent()
	for _, key := range slices.Sorted(maps.Keys(f.Config)) {
		if strings.EqualFold(key, "reply") && f.Config[key] == true {
			h.Answers, h.Replies = true, true
		}
		if variable, ok := f.Config[key].(string); ok && strings.HasSuffix(strings.ToLower(key), "_env") {
			h.PassEnv = append(h.PassEnv, variable)
		}
	}
	if len(f.Config) > 0 {
		if h.Config, err = json.Marshal(f.Config); err != nil {
			return h, fmt.Errorf("%s.config: plugins get this table as JSON, which has no nan or inf: %w", h.Key(), err)
		}
	}
	return h, nil
}

func (f handlerFile) rule() (Rule, error) {
	r := Rule{From: f.From, Verified: f.Verified}
	if f.Until != 0 {
		r.Until = time.UnixMilli(int64(f.Until))
	}
	for _, word := range f.Kinds {
		kind := handoff.Kind(strings.ToLower(word))
		if !kind.Valid() {
			return r, fmt.Errorf(`kinds: %q is not a kind; write "task" or "notification"`, word)
		}
		r.Kinds = append(r.Kinds, kind)
	}
	for _, word := range f.Methods {
		method := handoff.Method(strings.ToLower(word))
		if method.Explain() == "" {
			return r, fmt.Errorf(`methods: %q is not a method; write "process", "descendant", "callback", "borrowed", "link" or "signature"`, word)
		}
		r.Methods = append(r.Methods, method)
	}
	return r, nil
}
