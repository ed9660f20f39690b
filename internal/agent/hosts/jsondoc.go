package hosts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	bom   = "\ufeff"
	space = " \t\r\n"
)

// A jsonDoc is a JSON file, which may have comments. It is edited by splicing its text, so that all other bytes
// stay the same. Each edit parses the text again, so a value that was found before an edit must not be passed to a
// later edit.
type jsonDoc struct {
	bom, text string
	root      hujson.Value
	// err is the first error in parsing or editing. Once it is set, edits do nothing.
	err error
}

// parseJSON parses content. If that is not a JSON object, the result has an
// error and no members.
func parseJSON(content []byte) *jsonDoc {
	d := &jsonDoc{}
	text, marked := strings.CutPrefix(string(content), bom)
	if marked {
		d.bom = bom
	}
	if strings.Trim(text, space) == "" {
		text = "{}\n"
	}
	d.setText(text)
	if d.err == nil && d.root.Value.Kind() != '{' {
		d.err = errors.New("it is not a JSON object")
	}
	return d
}

// readJSON parses the file at path. A file that cannot be read counts as empty.
func readJSON(path string) *jsonDoc {
	content, _ := read(path)
	return parseJSON(content)
}

func (d *jsonDoc) setText(text string) {
	if d.err != nil {
		return
	}
	// hujson requires a newline after a final comment, but hosts do not.
	root, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		d.err = fmt.Errorf("it is not valid JSON (%s)", strings.TrimPrefix(err.Error(), "hujson: "))
		return
	}
	d.text, d.root = text, root
}

// An item is a member of an object, or an element of an array.
type item struct {
	key   string
	start int // of the key, if it has one
	value *hujson.Value
}

// items returns the members or elements of v. v may be nil.
func items(v *hujson.Value) (list []item) {
	if v == nil {
		return nil
	}
	switch container := v.Value.(type) {
	case *hujson.Object:
		for i, m := range container.Members {
			list = append(list, item{m.Name.Value.(hujson.Literal).String(), m.Name.StartOffset, &container.Members[i].Value})
		}
	case *hujson.Array:
		for i, e := range container.Elements {
			list = append(list, item{"", e.StartOffset, &container.Elements[i]})
		}
	}
	return list
}

// member follows keys down from v and returns the value there, or nil. If a key appears twice, the last one wins,
// as it does for the hosts.
func member(v *hujson.Value, keys ...string) *hujson.Value {
	for _, key := range keys {
		list := items(v)
		v = nil
		for _, it := range list {
			if it.key == key {
				v = it.value
			}
		}
	}
	return v
}

func (d *jsonDoc) get(keys ...string) *hujson.Value { return member(&d.root, keys...) }

// decode unmarshals v into target, and reports whether v exists and fits target's type.
func decode[T any](v *hujson.Value, target *T) bool {
	if v == nil {
		return false
	}
	standard := v.Clone()
	standard.Standardize()
	return json.Unmarshal(standard.Pack(), target) == nil
}

// encode returns v as one line of JSON, with "&" and "<" left readable.
func encode[T any](v T) json.RawMessage {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // every caller passes plain data
	return bytes.TrimSpace(b.Bytes())
}

// ensure returns the container at keys. If it is missing, ensure creates it from the text empty, which is "{}" or
// "[]", and creates any missing parent objects.
func (d *jsonDoc) ensure(empty string, keys ...string) *hujson.Value {
	for i, key := range keys {
		want := "{}"
		if i == len(keys)-1 {
			want = empty
		}
		if v := d.get(keys[:i+1]...); v == nil {
			d.insert(d.get(keys[:i]...), key, []byte(want))
		} else if d.err == nil && v.Value.Kind() != hujson.Kind(want[0]) {
			d.err = fmt.Errorf("%q must be of the form %c…%c", strings.Join(keys[:i+1], "."), want[0], want[1])
		}
	}
	return d.get(keys...)
}

// is reports whether v exists and equals value, which must come from [encode].
func is(v *hujson.Value, value json.RawMessage) bool {
	if v == nil {
		return false
	}
	minimal := v.Clone()
	minimal.Minimize()
	return bytes.Equal(minimal.Pack(), value)
}

// has reports whether d has that setting.
func (d *jsonDoc) has(want field) bool { return is(d.get(want.keys...), want.value) }

// put sets the value at keys, and creates the objects on the way.
func (d *jsonDoc) put(value json.RawMessage, keys ...string) {
	last := len(keys) - 1
	d.set(d.ensure("{}", keys[:last]...), keys[last], value)
}

// delete removes the value at keys, and any containers that become empty as a result.
func (d *jsonDoc) delete(keys ...string) {
	object := keys[:len(keys)-1]
	d.remove(d.get(object...), d.get(keys...))
	d.prune(object...)
}

// set gives key that value in object, unless it has it already.
func (d *jsonDoc) set(object *hujson.Value, key string, value json.RawMessage) {
	if old := member(object, key); old == nil {
		d.insert(object, key, value)
	} else if !is(old, value) {
		d.setText(d.text[:old.StartOffset] + d.layOut(value, d.indentAt(old.StartOffset)) + d.text[old.EndOffset:])
	}
}

// insert adds a last item to container, laid out like its neighbours. The key
// is empty for an array.
func (d *jsonDoc) insert(container *hujson.Value, key string, value json.RawMessage) {
	if d.err != nil { // The container may be missing, or of the wrong type.
		return
	}
	closer := container.EndOffset - 1
	at := len(strings.TrimRight(d.text[:closer], space)) // after any last comment
	head, tail, outer := d.text[:at], d.text[at:], d.indentAt(container.StartOffset)
	indent, oneLine := outer+d.indentUnit(), !strings.Contains(d.text[container.StartOffset:closer], "\n")
	if key != "" {
		key = string(encode(key)) + ": "
	}
	list := items(container)
	if len(list) == 0 {
		if oneLine {
			tail = d.newline() + outer + d.text[closer:]
		}
		d.setText(head + d.newline() + indent + key + d.layOut(value, indent) + tail)
		return
	}
	last := list[len(list)-1]
	if last.value.AfterExtra != nil { // a trailing comma
		tail = "," + tail
	} else {
		head = head[:last.value.EndOffset] + "," + head[last.value.EndOffset:]
	}
	if oneLine {
		d.setText(head + " " + key + string(value) + tail)
		return
	}
	if strings.Contains(d.text[container.StartOffset:last.start], "\n") {
		indent = d.indentAt(last.start)
	}
	d.setText(head + d.newline() + indent + key + d.layOut(value, indent) + tail)
}

// remove takes value out of container, with its key, its comma and the space
// before it. The comments around it stay.
func (d *jsonDoc) remove(container, value *hujson.Value) {
	list := items(container)
	i := slices.IndexFunc(list, func(it item) bool { return it.value == value })
	head, tail := d.text[:list[i].start], d.text[value.EndOffset:]
	if i < len(list)-1 || value.AfterExtra != nil {
		tail = string(value.AfterExtra) + tail[len(value.AfterExtra)+1:]
	} else if i > 0 {
		comma := list[i-1].value.EndOffset + len(list[i-1].value.AfterExtra)
		head = head[:comma] + head[comma+1:]
	}
	// The line break before the item may be what ends a comment.
	if restOfLine, _, _ := strings.Cut(tail, "\n"); strings.Trim(restOfLine, space) == "" {
		head = strings.TrimRight(head, space)
	} else {
		head = strings.TrimRight(head, " \t")
	}
	if len(list) == 1 && len(head) == container.StartOffset+1 && strings.IndexAny(strings.TrimLeft(tail, space), "]}") == 0 {
		tail = strings.TrimLeft(tail, space)
	}
	d.setText(head + tail)
}

// prune removes the container at keys if it has neither items nor comments, and then does the same for its
// parents.
func (d *jsonDoc) prune(keys ...string) {
	for ; len(keys) > 0; keys = keys[:len(keys)-1] {
		v := d.get(keys...)
		if v == nil || strings.Trim(d.text[v.StartOffset+1:v.EndOffset-1], space) != "" {
			break
		}
		d.remove(d.get(keys[:len(keys)-1]...), v)
	}
}

func (d *jsonDoc) layOut(value json.RawMessage, indent string) string {
	var b bytes.Buffer
	_ = json.Indent(&b, value, indent, d.indentUnit()) // value comes from encode
	return strings.ReplaceAll(b.String(), "\n", d.newline())
}

// indentAt returns the indentation of the line that offset is on.
func (d *jsonDoc) indentAt(offset int) string {
	line := d.text[strings.LastIndexByte(d.text[:offset], '\n')+1 : offset]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func (d *jsonDoc) indentUnit() string {
	if list := items(&d.root); len(list) > 0 && d.indentAt(list[0].start) != "" {
		return d.indentAt(list[0].start)
	}
	return "  "
}

func (d *jsonDoc) newline() string { return newline(d.text) }

// newline returns the line ending that text uses.
func newline(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
