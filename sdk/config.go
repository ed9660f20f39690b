package sdk

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A Configurer is a [Handler] that takes settings from its handler's config table. If a plugin is not a
// Configurer, giving it any setting is an error.
type Configurer interface {
	// Configure is called once in each plugin process, before the first call of Handle, even if the
	// config table is empty. If it returns an error, the daemon reports the error and starts the plugin
	// again later. Meanwhile Handoffs wait, and do not use up attempts. Start the error's text with the
	// key that is wrong, as [Config.Decode] does.
	//
	// "xfer config check" and "xfer reload" also call Configure, in a separate plugin process, and
	// reject the config file if it returns an error. See [Config.CheckOnly].
	Configure(Config) error
}

// Config is one handler's part of the daemon's config file.
type Config struct {
	// Handler is the handler's name.
	Handler string
	// Dir is the directory of the config file. Resolve relative paths in the config against it.
	Dir string
	// Inbox is the path of the daemon's own Inbox.
	Inbox string
	// JSON is the handler's config table as a JSON object. It may be empty.
	JSON json.RawMessage
	// StateDir is a private directory for this handler's files. It already exists, and its contents are
	// kept across restarts.
	StateDir string
	// CheckOnly is true if the plugin was started only to validate this config. The handler's real
	// process may be running at the same time, so do not listen on a port, take a lock or start any
	// work. StateDir is then a temporary directory.
	CheckOnly bool
	// Daemon is for answering a task after Handle has returned [Later].
	Daemon Daemon
}

// Decode unmarshals the config table into v, which is usually a pointer to a struct with json tags.
// Fields that the table does not mention keep their values, so set defaults first. For an unknown key or
// a value of the wrong type, Decode returns an error that starts with the key.
func (c Config) Decode(v any) error {
	if len(c.JSON) == 0 {
		return nil
	}
	var table map[string]json.RawMessage
	if err := json.Unmarshal(c.JSON, &table); err != nil {
		return fmt.Errorf("config is not a table: %w", err)
	}
	// Decode one key at a time, because encoding/json does not say which key an Unmarshaler's error
	// belongs to.
	for _, key := range slices.Sorted(maps.Keys(table)) {
		one, err := json.Marshal(map[string]json.RawMessage{key: table[key]})
		if err != nil {
			return err
		}
		decoder := json.NewDecoder(bytes.NewReader(one))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(v); err != nil {
			return keyError(key, err, reflect.TypeOf(v))
		}
	}
	return nil
}

// keyError rewords an error from encoding/json for a user, who wrote the config in TOML.
func keyError(key string, err error, target reflect.Type) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if strings.HasPrefix(mismatch.Field, key+".") {
			key = mismatch.Field
		}
		return fmt.Errorf("%s: found %s where %s belongs", key, foundName(mismatch.Value), wantedName(mismatch.Type))
	}
	unknown, ok := strings.CutPrefix(err.Error(), "json: unknown field ")
	if !ok {
		return fmt.Errorf("%s: %w", key, err)
	}
	if unknown = strings.Trim(unknown, `"`); unknown != key {
		return fmt.Errorf("%s.%s: unknown key; remove it or correct its spelling", key, unknown)
	}
	if keys := keysOf(target.Elem()); len(keys) > 0 {
		return fmt.Errorf("%s: unknown key; the keys are %s", key, strings.Join(keys, ", "))
	}
	return fmt.Errorf("%s: unknown key; this plugin takes no config, so remove it", key)
}

func keysOf(t reflect.Type) (keys []string) {
	if t.Kind() == reflect.Pointer {
		return keysOf(t.Elem())
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" {
			name = strings.ToLower(field.Name)
		}
		if field.IsExported() && !field.Anonymous && name != "-" {
			keys = append(keys, name)
		}
	}
	return keys
}

func foundName(jsonType string) string {
	switch jsonType {
	case "object":
		return "a table"
	case "array":
		return "an array"
	case "bool":
		return "a boolean"
	case "string", "number":
		return "a " + jsonType
	}
	return "the " + jsonType // "number 1.5"
}

func wantedName(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a string in quotes"
	case kind == reflect.Pointer:
		return wantedName(t.Elem())
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice, kind == reflect.Array:
		return "an array"
	case kind == reflect.Map, kind == reflect.Struct:
		return "a table"
	case kind == reflect.Float32, kind == reflect.Float64:
		return "a number"
	default:
		return "a whole number (" + kind.String() + ")"
	}
}
