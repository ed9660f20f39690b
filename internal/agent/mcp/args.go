package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// maxWait is the longest that a tool waits, in seconds. Codex abandons a tool call after 60 seconds.
const maxWait = 50

func waitFor(seconds int) time.Duration {
	return time.Duration(max(0, min(seconds, maxWait))) * time.Second
}

func schemaOf[Args any]() *jsonschema.Schema {
	schema, err := jsonschema.For[Args](nil)
	if err != nil {
		panic(err)
	}
	for _, property := range schema.Properties {
		if types := property.Types; types != nil { // Drop "null": some model APIs accept only one type.
			property.Type, property.Types = types[len(types)-1], nil
		}
	}
	return schema
}

// decode parses a tool's arguments, and tolerates the ways in which models write them: null for an omitted
// argument, a number or a boolean in quotes, and a single item in place of a list.
func decode[Args any](raw json.RawMessage, schema *jsonschema.Schema, args *Args) error {
	var given map[string]json.RawMessage
	if len(raw) > 0 && json.Unmarshal(raw, &given) != nil {
		return errors.New("the arguments must be a JSON object")
	}
	maps.DeleteFunc(given, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	for _, name := range slices.Sorted(maps.Keys(given)) {
		property := schema.Properties[name]
		if property == nil {
			return fmt.Errorf("there is no argument %q; there are: %s", inert.Short(name, 50), strings.Join(schema.PropertyOrder, ", "))
		}
		value, ok := coerce(given[name], property)
		if !ok {
			return fmt.Errorf("%s must be %s", name, typeWords[property.Type])
		}
		given[name] = value
	}
	for _, name := range schema.Required {
		if given[name] == nil {
			return fmt.Errorf("%s is missing: %s", name, schema.Properties[name].Description)
		}
	}
	clean, err := json.Marshal(given)
	if err != nil {
		return err
	}
	return json.Unmarshal(clean, args)
}

var typeWords = map[string]string{
	"string": "a string", "integer": "a number, not below 0", "boolean": "true or false", "array": "a list of strings",
}

// coerce converts value to the property's type. ok is false if value has no obvious meaning in that type.
func coerce(value json.RawMessage, property *jsonschema.Schema) (_ json.RawMessage, ok bool) {
	if property.Type == "string" && value[0] == '"' {
		return value, true
	}
	text := string(value)
	quoted := json.Unmarshal(value, &text) == nil
	if text = strings.TrimSpace(text); text == "" {
		return json.RawMessage("null"), true
	}
	switch property.Type {
	case "integer":
		n, err := strconv.ParseFloat(text, 64)
		return strconv.AppendFloat(nil, math.Ceil(max(0, min(n, 1<<53))), 'f', 0, 64), err == nil && (n >= 0 || n < 0 && property.Minimum == nil)
	case "boolean":
		b, err := strconv.ParseBool(text)
		return strconv.AppendBool(nil, b), err == nil
	case "array":
		if json.Unmarshal([]byte(text), new([]string)) == nil {
			return json.RawMessage(text), true
		}
		return slices.Concat([]byte("["), value, []byte("]")), quoted
	}
	_, err := strconv.ParseFloat(text, 64) // a short id can be all digits
	return strconv.AppendQuote(nil, text), err == nil
}
