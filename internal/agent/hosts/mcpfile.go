package hosts

import (
	"encoding/json"
	"slices"

	"github.com/tailscale/hujson"
)

// mcpFile edits the JSON file that lists a host's MCP servers. What the user
// adds to our entry, such as "env" or a flag, survives a new install.
type mcpFile struct {
	command
	// sections are the objects in which the host looks for servers. A new entry
	// goes in the first.
	sections [][]string
	// oneList is true if "command" holds the whole argv, and there is no "args".
	oneList bool
	// home is how this file spells the home directory. It is set where the file
	// also holds settings that people copy between machines.
	home string
	// defaults are set where the entry lacks them.
	defaults []field
	// allow is the setting that lets our tools run without a prompt. It has no keys if this file has no such
	// setting.
	allow field
}

// A field is a value, and the keys that lead to it.
type field struct {
	keys  []string
	value json.RawMessage
}

func setting[T any](value T, keys ...string) field { return field{keys, encode(value)} }

// mcpServers returns the editor for the "mcpServers" layout, which most hosts use.
func mcpServers(c command, defaults ...field) mcpFile {
	return mcpFile{command: c, sections: [][]string{{"mcpServers"}}, defaults: defaults}
}

// places returns the keys of each entry of ours in d.
func (f mcpFile) places(d *jsonDoc) (found [][]string) {
	for _, section := range f.sections {
		if keys := slices.Concat(section, []string{product}); d.get(keys...) != nil {
			found = append(found, keys)
		}
	}
	return found
}

func (f mcpFile) argv(d *jsonDoc, at []string) (argv []string) {
	var program string
	if entry := d.get(at...); f.oneList {
		decode(member(entry, "command"), &argv)
	} else if decode(member(entry, "command"), &program) {
		decode(member(entry, "args"), &argv)
		argv = slices.Insert(argv, 0, program)
	}
	return argv
}

func (f mcpFile) add(d *jsonDoc) {
	at := slices.Concat(f.sections[0], []string{product})
	if places := f.places(d); len(places) > 0 {
		at = places[len(places)-1]
		for _, double := range places[:len(places)-1] {
			d.delete(double...)
		}
	}
	put := func(field field) { d.put(field.value, slices.Concat(at, field.keys)...) }
	argv := f.over(f.argv(d, at), f.home)
	if f.oneList {
		put(setting(argv, "command"))
	} else {
		put(setting(argv[0], "command"))
		put(setting(argv[1:], "args"))
	}
	for _, field := range f.defaults {
		if member(d.get(at...), field.keys...) == nil {
			put(field)
		}
	}
	if f.Allow && f.allow.keys != nil {
		put(f.allow)
	}
}

func (f mcpFile) strip(d *jsonDoc) {
	for _, at := range f.places(d) {
		d.delete(at...)
	}
}

func (f mcpFile) inspect(d *jsonDoc, found *findings) {
	complete := false
	for _, at := range f.places(d) {
		if argv := f.argv(d, at); len(argv) > 0 {
			complete = true
			found.add(parseEntry(argv, f.subject))
		}
		entry := d.get(at...)
		found.allowed = found.allowed || f.allow.keys != nil && is(member(entry, f.allow.keys...), f.allow.value)
		for _, field := range f.defaults {
			found.dated = found.dated || member(entry, field.keys...) == nil
		}
		for _, it := range items(entry) {
			ours := func(field field) bool {
				return len(field.keys) > 0 && field.keys[0] == it.key && (len(field.keys) == 1 || len(items(it.value)) == 1)
			}
			if it.key != "command" && it.key != "args" && !ours(f.allow) && !slices.ContainsFunc(f.defaults, ours) {
				found.note(it.key)
			}
		}
	}
	found.lacks = found.lacks || !complete
}

// allowList edits a list of permission rules in a JSON file. Our rule lets our tools run without a prompt.
type allowList struct {
	wanted bool
	keys   []string
	rule   string
}

// find returns our rule, or nil.
func (f allowList) find(d *jsonDoc) *hujson.Value {
	for _, it := range items(d.get(f.keys...)) {
		if is(it.value, encode(f.rule)) {
			return it.value
		}
	}
	return nil
}

func (f allowList) add(d *jsonDoc) {
	if f.wanted && f.find(d) == nil {
		d.insert(d.ensure("[]", f.keys...), "", encode(f.rule))
	}
}

func (f allowList) strip(d *jsonDoc) {
	if rule := f.find(d); rule != nil {
		d.remove(d.get(f.keys...), rule)
		d.prune(f.keys...)
	}
}

func (f allowList) inspect(d *jsonDoc, found *findings) {
	found.allowed = found.allowed || f.find(d) != nil
}
