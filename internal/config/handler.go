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
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// OnHandoff is the name of the handler that "up --on-handoff" creates.
const OnHandoff = "on-handoff"

const (
	defaultTimeout     = 30 * time.Second
	longTimeout        = time.Hour
	defaultMaxAttempts = 8
	defaultMaxResumes  = 3
	defaultFixRounds   = 2
	defaultBackoff     = time.Second
	maxFixRounds       = 20
	maxConcurrency     = 256
	maxHandlerName     = 64
)

// A Handler is one configured use of a plugin.
type Handler struct {
	Name   string
	Plugin argv.Command
	SHA256 string
	// Env holds KEY=value pairs for the plugin. PassEnv names variables to copy from the daemon's environment.
	Env, PassEnv []string
	// Login is like PassEnv, but only the plugin gets these variables. The setup and the check do not.
	Login []string
	// Config is the plugin's own config table, as JSON. ConfigEnv has the values of the env table inside it.
	Config    json.RawMessage
	ConfigEnv []string

	// Guards names the handlers that must pass a Handoff before this one gets it.
	Guards []string
	// IsGuard is true if another handler lists this one in its Guards.
	IsGuard bool

	Rule        Rule
	Timeout     time.Duration
	MaxAttempts int
	// MaxResumes is how many times an attempt is resumed after a stop or a crash has interrupted it. Resumes do not
	// count towards MaxAttempts. If MaxResumes is 0, an interrupted attempt counts as a failed one.
	MaxResumes int
	// RunsOnce makes a failure final, unless the plugin asks for a retry.
	RunsOnce    bool
	Backoff     time.Duration
	Concurrency int
	Consume     bool
	// Answers is true if this handler closes its tasks, either by replying or by consuming them.
	Answers bool
	// Worker is true if the handler is known to reply to tasks. See [Handler.AsWorker].
	Worker bool
	// Vouch lets the handler forward an unverified Handoff under the daemon's own name.
	Vouch bool
	// Git is the path of a repository, or "". If it is set, each task gets a checkout of that repository.
	Git string
	// Setup runs before each task, and Check after it. Either may be nil.
	Setup, Check argv.Command
	// FixRounds is how many times a failed check is sent back to the plugin to fix, if the plugin supports that.
	FixRounds int
	// DailyTokens is the handler's daily token budget, or 0 for no limit. Once the budget is used up, the handler
	// begins no more work that day.
	DailyTokens int64
	// Dir is the folder that the handler's relative paths start from. WorkDir is the value of the key "dir" in the
	// config table of the shell or agent plugin.
	Dir, WorkDir string

	// allowsUnverified is true if the file says verified = false.
	allowsUnverified bool
}

// AsWorker returns h as a handler that replies. Unless its rules say otherwise, it
// gets only tasks, and only from verified senders.
func (h Handler) AsWorker() Handler {
	h.Worker, h.Answers, h.Rule.Verified = true, true, !h.allowsUnverified
	if h.Rule.Kinds == nil {
		h.Rule.Kinds = []handoff.Kind{handoff.Task}
	}
	return h
}

// IsPlain reports whether h's plugin is a built-in one that runs no model. Such a plugin cannot act on a
// correction or on a failed check.
func (h Handler) IsPlain() bool {
	return len(h.Plugin) == 0 || slices.Contains([]string{"shell", "webhook", "inbox"}, strings.ToLower(h.Plugin[0]))
}

// Key returns the TOML key of the handler's table, such as "handlers.review".
func (h Handler) Key() string { return "handlers." + h.Name }

type handlerFile struct {
	Plugin      argv.Command      `toml:"plugin"`
	From        list              `toml:"from"`
	Verified    *bool             `toml:"verified"`
	Methods     list              `toml:"methods"`
	Kinds       list              `toml:"kinds"`
	Guards      list              `toml:"guards"`
	Until       moment            `toml:"until"`
	Timeout     duration          `toml:"timeout"`
	MaxAttempts count             `toml:"max_attempts"`
	Backoff     duration          `toml:"backoff"`
	Concurrency count             `toml:"concurrency"`
	Consume     *bool             `toml:"consume"`
	Vouch       bool              `toml:"vouch"`
	Git         string            `toml:"git"`
	Setup       argv.Command      `toml:"setup"`
	Check       argv.Command      `toml:"check"`
	FixRounds   *int              `toml:"fix_rounds"`
	DailyTokens count             `toml:"daily_tokens"`
	SHA256      string            `toml:"sha256"`
	Env         map[string]string `toml:"env"`
	PassEnv     list              `toml:"pass_env"`
	Config      map[string]any    `toml:"config"`
}

// runs reports whether the plugin is the built-in one of that name.
func (f handlerFile) runs(builtin string) bool {
	return len(f.Plugin) > 0 && strings.EqualFold(f.Plugin[0], builtin)
}

func (f handlerFile) handler(name string, isGuard bool) (Handler, error) {
	h := Handler{
		Guards: f.Guards, IsGuard: isGuard,
		Name: name, Plugin: f.Plugin, SHA256: strings.ToLower(f.SHA256), PassEnv: f.PassEnv, Vouch: f.Vouch, Git: f.Git, Setup: f.Setup, Check: f.Check,
		Timeout:          cmp.Or(time.Duration(f.Timeout), defaultTimeout),
		MaxAttempts:      cmp.Or(int(f.MaxAttempts), defaultMaxAttempts),
		Backoff:          cmp.Or(time.Duration(f.Backoff), defaultBackoff),
		Concurrency:      cmp.Or(int(f.Concurrency), 1),
		FixRounds:        *cmp.Or(f.FixRounds, new(defaultFixRounds)),
		DailyTokens:      int64(f.DailyTokens),
		Consume:          f.Consume != nil && *f.Consume,
		allowsUnverified: f.Verified != nil && !*f.Verified,
	}
	if err := f.validate(h); err != nil {
		return h, err
	}
	var err error
	if h.Rule, err = f.rule(); err != nil {
		return h, fmt.Errorf("%s.%w", h.Key(), err)
	}
	for _, variable := range slices.Sorted(maps.Keys(f.Env)) {
		h.Env = append(h.Env, variable+"="+f.Env[variable])
	}
	if len(f.Config) > 0 {
		if h.Config, err = json.Marshal(f.Config); err != nil {
			return h, fmt.Errorf("%s.config: plugins get this table as JSON, which has no nan or inf: %w", h.Key(), err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(f.Config)) {
		if variable, ok := f.Config[key].(string); ok && strings.HasSuffix(strings.ToLower(key), "_env") {
			h.PassEnv = append(h.PassEnv, variable)
		}
	}
	return f.withRole(h), nil
}

// withRole returns h with the defaults that depend on its role: whether it answers tasks, and whether it is a guard.
func (f handlerFile) withRole(h Handler) Handler {
	var keys struct {
		Reply   bool
		Dir     string
		RetryOn json.RawMessage `json:"retry_on"`
		Env     map[string]string
	}
	_ = json.Unmarshal(h.Config, &keys) // In other plugins these keys may have other types, so errors are ignored.
	h.ConfigEnv = slices.Sorted(maps.Values(keys.Env))

	if f.runs("shell") || f.runs("agent") {
		h.WorkDir = keys.Dir
	}
	h.Answers = h.Consume && !f.runs("inbox") // The inbox plugin only files a task, which does not complete it.
	if keys.Reply || f.runs("agent") {
		h = h.AsWorker()
	}
	if f.MaxAttempts == 0 {
		h.MaxResumes = defaultMaxResumes
	}
	// A command or an agent that does a task may take long, and may not be safe to repeat.
	if h.Answers && (f.runs("shell") || f.runs("agent")) {
		h.Timeout = cmp.Or(time.Duration(f.Timeout), longTimeout)
	}
	// A guard's command refuses a Handoff by failing, so by default it is not retried either.
	if (h.Answers || h.IsGuard) && (f.runs("shell") || f.runs("agent")) {
		h.RunsOnce = f.MaxAttempts == 0 && keys.RetryOn == nil
	}
	return h
}

// validate returns the first error in f. h is the Handler that was filled in from f.
func (f handlerFile) validate(h Handler) error {
	const nameChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	dir, _ := f.Config["dir"].(string)
	digest, hexErr := hex.DecodeString(h.SHA256)
	switch {
	case h.Name == "" || len(h.Name) > maxHandlerName || strings.Trim(h.Name, nameChars) != "":
		return fmt.Errorf("handlers.%q: name a handler with up to %d ASCII letters, digits, _ and -", h.Name, maxHandlerName)
	case h.Name == OnHandoff:
		return fmt.Errorf("%s: that name belongs to up --on-handoff; choose another", h.Key())
	case len(h.Plugin) == 0:
		return fmt.Errorf(`%s.plugin: missing; write "agent", "shell", "webhook", "inbox" or your plugin's command`, h.Key())
	case h.Concurrency > maxConcurrency:
		return fmt.Errorf("%s.concurrency: the limit is %d", h.Key(), maxConcurrency)
	case f.FixRounds != nil && (*f.FixRounds < 0 || *f.FixRounds > maxFixRounds):
		return fmt.Errorf("%s.fix_rounds: write a number from 0 to %d", h.Key(), maxFixRounds)
	case f.FixRounds != nil && h.Check == nil:
		return fmt.Errorf("%s.fix_rounds: it is for a failed check, and the handler has none; add check, or remove it", h.Key())
	case f.FixRounds != nil && *f.FixRounds > 0 && h.IsPlain():
		return fmt.Errorf("%s.fix_rounds: the plugin %s cannot fix a failed check; remove it", h.Key(), h.Plugin[0])
	case h.DailyTokens > 0 && h.IsPlain():
		return fmt.Errorf("%s.daily_tokens: the plugin %s reports no tokens; remove it", h.Key(), h.Plugin[0])
	case h.Git != "" && dir != "" && !filepath.IsLocal(dir):
		return fmt.Errorf("%s.config.dir: a handler with git works in a checkout of its own; name a folder inside that, or remove dir", h.Key())
	case h.SHA256 != "" && (hexErr != nil || len(digest) != 32):
		return fmt.Errorf("%s.sha256: must be the 64 hex digits that sha256sum prints", h.Key())
	}
	for _, variable := range slices.Sorted(maps.Keys(f.Env)) {
		if variable == "" || strings.Contains(variable, "=") || strings.Contains(variable+f.Env[variable], "\x00") {
			return fmt.Errorf("%s.env: %q cannot be an environment variable; remove any = from its name, and any NUL", h.Key(), variable)
		}
	}
	for _, variable := range f.PassEnv {
		if strings.ContainsAny(variable, "$=,* ") {
			return fmt.Errorf(`%s.pass_env: %q is not the name of one variable; write each in full, as in ["API_KEY", "HTTPS_PROXY"]`, h.Key(), variable)
		}
	}
	return nil
}

func (f handlerFile) rule() (Rule, error) {
	r := Rule{From: f.From, Verified: f.Verified != nil && *f.Verified}
	for _, name := range f.From {
		if err := registry.CheckPattern(name); err != nil {
			return r, fmt.Errorf(`from: %w, as in from = ["lead", "ann"]`, err)
		}
	}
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
