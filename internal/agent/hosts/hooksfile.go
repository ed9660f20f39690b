package hosts

import (
	"encoding/json"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

const (
	hookSeconds = 10
	// A waiting hook exits on its own a minute before the host's timeout would kill it.
	waitFlag    = "8h"
	waitSeconds = 8*60*60 + 60
)

// hooksFile edits the JSON file that holds a host's hooks. It updates an existing hook of ours in place, because
// Codex ties its trust in a hook to the hook's position. It changes only our own words of the command line,
// because the user may have added flags, keys or another command.
type hooksFile struct {
	command
	// flat is true if each event lists its hooks directly and not in groups. Such a file also has a "version" key.
	flat bool
	// key is the JSON key that holds a hook's command line.
	key string
	// plain has the other keys of an ordinary hook, and waiting has those of a waiting hook.
	plain, waiting []field
}

// groupedHooks is Claude Code's layout, which others have adopted.
func groupedHooks(c command, timeout int) hooksFile {
	return hooksFile{command: c, key: "command", plain: []field{setting("command", "type"), setting(timeout, "timeout")}}
}

// An ownHook is one of our hooks, as parsed from the file.
type ownHook struct {
	entry
	line  string
	words []word
	// words[first:last] is our simple command, and words[at] its program.
	first, at, last int
	// value is the hook's JSON object. To remove the hook, remove item from container.
	value, container, item *hujson.Value
	// group and index are the hook's position in its event's list.
	group, index int
}

func (h ownHook) waits() bool { return slices.Contains(h.added, "--wait") }

// parseHook finds our command in a hook's line.
func (f hooksFile) parseHook(v *hujson.Value) (h ownHook, ok bool) {
	decode(member(v, f.key), &h.line)
	h.value, h.words = v, shellWords(h.line)
	var texts []string
	for _, w := range h.words {
		texts = append(texts, w.text)
	}
	for h.at = range len(texts) - 3 {
		if ok = slices.Equal(texts[h.at+1:h.at+4], f.args()[:3]) && f.user.runsUs(texts[h.at]); ok {
			break
		}
	}
	if !ok {
		return h, false
	}
	for h.first = h.at; h.first > 0 && !h.words[h.first-1].operator; {
		h.first--
	}
	for h.last = h.at; h.last < len(texts) && !h.words[h.last].operator; {
		h.last++
	}
	h.entry = parseEntry(texts[h.first:h.last], f.subject)
	return h, true
}

func (f hooksFile) own(d *jsonDoc, event string) (found []ownHook) {
	list := d.get("hooks", event)
	for g, entry := range items(list) {
		group := member(entry.value, "hooks")
		hooks := items(group)
		if group == nil {
			hooks = []item{entry}
		}
		for i, it := range hooks {
			if h, ok := f.parseHook(it.value); ok {
				h.container, h.item, h.group, h.index = group, it.value, g, i
				if len(hooks) == 1 { // Removing a group's only hook removes the group.
					h.container, h.item = list, entry.value
				}
				found = append(found, h)
			}
		}
	}
	return found
}

func (f hooksFile) line() string { return f.user.shellPath(f.program) + " " + argv.Join(f.args()...) }

// updated returns h's command line with our program and flags brought up to date, and the rest unchanged.
func (f hooksFile) updated(h ownHook) string {
	end := h.at + 4
	for end+1 < h.last && (h.words[end].text == "--name" || h.words[end].text == "--dir") {
		end += 2
	}
	line := f.line()
	if h.program != f.program && f.user.expand(h.program) == f.program { // Keep the user's own spelling of the path.
		line = h.line[h.words[h.at].start:h.words[h.at].end] + " " + argv.Join(f.args()...)
	}
	return h.line[:h.words[h.at].start] + line + h.line[h.words[end-1].end:]
}

// rest returns h's line without our command, which is "" unless the user chained another to it.
func (h ownHook) rest() string {
	joins := func(i int) bool {
		return i >= 0 && i < len(h.words) && slices.Contains([]string{";", "&&", "\n"}, h.words[i].text)
	}
	head, tail := h.line[:h.words[h.first].start], h.line[h.words[h.last-1].end:]
	switch {
	case h.first == 0 && h.last == len(h.words):
		return ""
	case h.first == 0 && joins(h.last) && h.last+1 < len(h.words):
		return h.line[h.words[h.last+1].start:]
	case h.last == len(h.words) && joins(h.first-1) && h.first > 1:
		return h.line[:h.words[h.first-2].end]
	case head == "" && slices.Contains([]string{" || true", " || exit 0", ";"}, tail):
		return ""
	}
	return head + "true" + tail
}

// wanted returns one element for each hook that m should have: true for a waiting hook, false for an ordinary one.
func (f hooksFile) wanted(m moment) []bool {
	switch {
	case m.scripted, m.allows && !f.Allow:
		return nil
	case m.waits:
		return []bool{false, true}
	}
	return []bool{false}
}

// defaults returns the keys of a moment's hook, other than its command.
func (f hooksFile) defaults(m moment, waits bool) []field {
	fields := slices.Clone(f.plain)
	if waits {
		fields = slices.Clone(f.waiting)
	}
	for _, own := range m.keys {
		fields = append(slices.DeleteFunc(fields, func(usual field) bool { return usual.keys[0] == own.keys[0] }), own)
	}
	return fields
}

func (f hooksFile) newHook(m moment, waits bool) json.RawMessage {
	line := f.line()
	if waits {
		line += " --wait " + waitFlag
	}
	return object(append([]field{setting(line, f.key)}, f.defaults(m, waits)...)...)
}

// object returns a JSON object with the given fields, in order. Each field must have exactly one key.
func object(fields ...field) json.RawMessage {
	var text []byte
	for _, field := range fields {
		text = slices.Concat(text, []byte(","), encode(field.keys[0]), []byte(":"), field.value)
	}
	return slices.Concat([]byte("{"), text[1:], []byte("}"))
}

func (f hooksFile) add(d *jsonDoc) {
	if f.flat && d.get("version") == nil {
		d.put(encode(1), "version")
	}
	for _, m := range f.Host.moments {
		f.update(d, m)
		f.complete(d, m)
	}
}

// update corrects the hooks that a moment has, and gives them the keys that they lack.
func (f hooksFile) update(d *jsonDoc, m moment) {
	for i, h := range f.own(d, m.name) {
		current := func() *hujson.Value { return f.own(d, m.name)[i].value } // An edit makes h.value stale.
		d.set(current(), f.key, encode(f.updated(h)))
		for _, field := range f.defaults(m, h.waits()) {
			if member(h.value, field.keys...) == nil {
				d.insert(current(), field.keys[0], field.value)
			}
		}
	}
}

func (f hooksFile) missing(d *jsonDoc, m moment) []bool {
	own := f.own(d, m.name)
	return slices.DeleteFunc(f.wanted(m), func(waits bool) bool {
		return slices.ContainsFunc(own, func(h ownHook) bool { return h.waits() == waits })
	})
}

// complete adds the hooks that a moment lacks, at the end of its list.
func (f hooksFile) complete(d *jsonDoc, m moment) {
	var hooks []json.RawMessage
	for _, waits := range f.missing(d, m) {
		hooks = append(hooks, f.newHook(m, waits))
	}
	if hooks == nil {
		return
	}
	entry := hooks[0]
	if !f.flat {
		entry = object(setting(hooks, "hooks"))
	}
	d.insert(d.ensure("[]", "hooks", m.name), "", entry)
}

func (f hooksFile) strip(d *jsonDoc) {
	for _, event := range items(d.get("hooks")) {
		if len(f.own(d, event.key)) > 0 {
			f.stripEvent(d, event.key)
		}
	}
}

func (f hooksFile) stripEvent(d *jsonDoc, event string) {
	for own := f.own(d, event); len(own) > 0 && d.err == nil; own = f.own(d, event) {
		if rest := own[0].rest(); rest != "" {
			d.set(own[0].value, f.key, encode(rest))
		} else {
			d.remove(own[0].container, own[0].item)
		}
	}
	d.prune("hooks", event)
	if f.flat { // Such a file always has this key.
		d.ensure("{}", "hooks")
	}
}

func (f hooksFile) inspect(d *jsonDoc, found *findings) {
	for _, m := range f.Host.moments {
		for _, h := range f.own(d, m.name) {
			found.add(h.entry)
			found.allowed = found.allowed || m.allows
		}
		if len(f.missing(d, m)) > 0 {
			essential := m.kind == Start || m.kind == Stop
			found.lacks, found.dated = found.lacks || essential, found.dated || !essential
		}
	}
}
