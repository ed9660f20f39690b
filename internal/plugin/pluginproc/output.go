package pluginproc

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/child/childout"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
)

const (
	// At most logBudget bytes are logged in each logWindow. Each line counts for an extra lineOverhead
	// bytes, to allow for what the logger adds.
	logBudget    = 1 << 20
	logWindow    = 10 * time.Second
	lineOverhead = 100
	// A plugin is killed for flooding once it has written more than floodLimit bytes. The count restarts
	// when the plugin answers a call, or stays within logBudget for a whole window.
	floodLimit = 32 << 20
)

var errFlood = errors.New("the plugin flooded its output (over 32 MiB) and was killed")

// output copies what a plugin prints to the daemon's log. It limits the volume, masks secrets and
// escapes control characters.
type output struct {
	log     hclog.Logger
	secrets secret.Mask
	onFlood func()

	mu       sync.Mutex
	tail     childout.Tail
	windowAt time.Time
	written  int // bytes in this window
	logged   int // part of the budget spent in this window
	flood    int // bytes towards floodLimit
}

// A stream is one source of output.
type stream struct {
	out   *output
	lines childout.Lines
}

// stream returns a writer for the plugin's "stdout" or "stderr".
func (o *output) stream(name string) *stream {
	return &stream{out: o, lines: childout.Lines{Emit: func(line []byte) { o.line(name, line) }}}
}

func (s *stream) Write(p []byte) (int, error) {
	o := s.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if now := time.Now(); now.Sub(o.windowAt) > logWindow {
		if o.written <= logBudget {
			o.flood = 0
		}
		o.windowAt, o.written, o.logged = now, 0, 0
	}
	o.written += len(p)
	if o.flood += len(p); o.flood > floodLimit {
		o.onFlood()
	}
	return s.lines.Write(p)
}

func (s *stream) flush() {
	s.out.mu.Lock()
	defer s.out.mu.Unlock()
	s.lines.Flush()
}

// answered resets the flood count. A plugin that answers its calls is working, however much it prints.
func (o *output) answered() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flood = 0
}

func (o *output) tailSuffix() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.tail.Suffix()
}

// line logs one line of output. The caller holds o.mu.
func (o *output) line(source string, line []byte) {
	line = []byte(o.secrets.Text(string(line)))
	structured := bytes.HasPrefix(line, []byte("{")) && bytes.Contains(line, []byte(`"@message"`))
	if source == "stderr" && !structured {
		o.tail.Add(line)
	}
	if len(line) == 0 || o.logged > logBudget {
		return
	}
	if o.logged += len(line) + lineOverhead; o.logged > logBudget {
		o.log.Warn("the plugin prints too much; dropping its output for a few seconds")
		return
	}
	if !structured || !o.logEntry(line) {
		o.log.Info(inert.Line(string(line)), "stream", source)
	}
}

// logEntry logs a line that is in hclog's JSON format. It returns false, and logs nothing, if the line
// is not a JSON object.
func (o *output) logEntry(line []byte) bool {
	var entry map[string]json.RawMessage
	if json.Unmarshal(line, &entry) != nil {
		return false
	}
	level := hclog.LevelFromString(jsonText(entry["@level"]))
	if level == hclog.NoLevel || level == hclog.Off {
		level = hclog.Info
	}
	var args []any
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if strings.HasPrefix(key, "@") {
			continue
		}
		var value any = jsonText(entry[key])
		if first := entry[key][0]; first == '-' || '0' <= first && first <= '9' {
			value = json.Number(entry[key])
		}
		args = append(args, inert.Line(key), value)
	}
	message := jsonText(entry["@message"])
	if level == hclog.Error {
		o.tail.Add([]byte(message + " " + jsonText(entry["error"])))
	}
	o.log.Log(level, message, args...)
	return true
}

// jsonText returns the content of a JSON string, or the JSON text of any other value, with control
// characters escaped.
func jsonText(value json.RawMessage) string {
	var s string
	if json.Unmarshal(value, &s) != nil {
		s = string(value)
	}
	return inert.Line(s)
}
