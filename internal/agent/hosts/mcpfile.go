package hosts

import (
	"encoding/json"
	"slices"
)

// mcpFile edits the JSON file that lists a host's MCP servers. What the user
// adds to our entry, such as "env" or a flag, survives a new install.
type mcpFile struct {
	command
	// sections are the objects in which the host looks for servers. A new entry
	// goes in the first.
	sections [][]string
	// oneList says that "command" is the whole argv, and there is no "args".
	oneList bool
	// home is how this file spells the home directory. It is set where the file
	// also holds settings that people copy between machines.
	home string
	// defaults are set where the entry lacks them.
	defaults []field
	// allow, if it has keys, is what lets our tools run unasked.
	allow field
}

// A field is a value, and the keys that lead to it.
type field struct {
	keys  []string
	value json.RawMessage
}

func setting[T any](value T, keys ...string) field { return field{keys, encode(value)} }

// mcpServers is the entry that most hosts take.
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

func (f mcpFile) add(content []byte) ([]byte, error) {
	d, err := parseJSON(content)
	if err != nil {
		return nil, err
	}
	at := slices.Concat(f.sections[0], []string{product})
	if places := f.places(d); len(places) > 0 {
		at = places[len(places)-1]
		for _, double := range places[:len(places)-1] {
			if err := d.delete(double...); err != nil {
				return nil, err
			}
		}
	}
	for _, field := range f.fields(d, at) {
		if err := d.put(field.value, slices.Concat(at, field.keys)...); err != nil {
			return nil, err
		}
	}
	return d.bytes(), nil
}

// fields returns what to set in the entry.
func (f mcpFile) fields(d *jsonDoc, at []string) []field {
	argv := f.over(f.argv(d, at), f.home)
	fields := []field{setting(argv[0], "command"), setting(argv[1:], "args")}
	if f.oneList {
		fields = []field{setting(argv, "command")}
	}
	for _, field := range f.defaults {
		if member(d.get(at...), field.keys...) == nil {
			fields = append(fields, field)
		}
	}
	if f.Allow && f.allow.keys != nil {
		fields = append(fields, f.allow)
	}
	return fields
}

func (f mcpFile) strip(content []byte) ([]byte, error) {
	d, err := parseJSON(content)
	if err != nil {
		return nil, err
	}
	for _, at := range f.places(d) {
		if err := d.delete(at...); err != nil {
			return nil, err
		}
		content = d.bytes()
	}
	return content, nil
}

func (f mcpFile) inspect(content []byte, found *findings) error {
	d, err := parseJSON(content)
	if err != nil {
		return err
	}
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
	return nil
}

// allowList edits a list of rules in a JSON file, one of which lets our tools run unasked.
type allowList struct {
	wanted bool
	keys   []string
	rule   string
}

func (f allowList) index(d *jsonDoc) int {
	return slices.IndexFunc(items(d.get(f.keys...)), func(it item) bool { return is(it.value, encode(f.rule)) })
}

func (f allowList) add(content []byte) ([]byte, error) {
	d, err := parseJSON(content)
	if err != nil || !f.wanted || f.index(d) >= 0 {
		return content, err
	}
	if err := d.ensure("[]", f.keys...); err != nil {
		return nil, err
	}
	err = d.insert(d.get(f.keys...), "", encode(f.rule))
	return d.bytes(), err
}

func (f allowList) strip(content []byte) ([]byte, error) {
	d, err := parseJSON(content)
	if err != nil || f.index(d) < 0 {
		return content, err
	}
	list := d.get(f.keys...)
	if err := d.remove(list, items(list)[f.index(d)].value); err != nil {
		return nil, err
	}
	err = d.prune(f.keys...)
	return d.bytes(), err
}

func (f allowList) inspect(content []byte, found *findings) error {
	d, err := parseJSON(content)
	found.allowed = found.allowed || err == nil && f.index(d) >= 0
	return err
}
