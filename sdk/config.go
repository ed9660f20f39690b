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

// A Configurer is a [Handler] that takes settings. Giving a config table to a
// plugin that is not one is an error.
type Configurer interface {
	// Configure is called once in each plugin process, before any Handle, even
	// if the table is empty. After an error the daemon reports it and starts the
	// plugin again later; Handoffs wait, and lose no attempts. Begin an error
	// with the key at fault, as [Config.Decode] does.
	//
	// "config check" and "reload" also call it, in a process of their own, and
	// refuse the file if it fails. See [Config.CheckOnly].
	Configure(Config) error
}

// Config is one handler's part of the daemon's config file.
type Config struct {
	// Handler is the handler's name.
	Handler string
	// Dir is the directory of the config file. Relative paths are relative to it.
	Dir string
	// Inbox is the path of the daemon's own Inbox.
	Inbox string
	// JSON is the handler's config table as a JSON object. It may be empty.
	JSON json.RawMessage
	// StateDir is a private directory for this handler's files. It exists, and
	// keeps them across restarts.
	StateDir string
	// CheckOnly is true if the plugin was started only to check this config. The
	// handler's real process may be running, so take no port or lock, and start no
	// work. StateDir is then a temporary directory.
	CheckOnly bool
	// Daemon answers a task later.
	Daemon Daemon
}

// Decode stores the config table in v, usually a pointer to a struct with json
// tags. Fields that the table does not mention keep their values, so set
// defaults first. An unknown key or a value of the wrong type is an error that
// begins with the key.
func (c Config) Decode(v any) error {
	if len(c.JSON) == 0 {
		return nil
	}
	var table map[string]json.RawMessage
	if err := json.Unmarshal(c.JSON, &table); err != nil {
		return fmt.Errorf("config is not a table: %w", err)
	}
	// One key at a time, since encoding/json does not say which key an
	// Unmarshaler's error belongs to.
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

// keyError restates an error of encoding/json for someone who wrote TOML.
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
