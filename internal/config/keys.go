package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/agnivade/levenshtein"
)

// checkKeys reports the mistakes that the TOML decoder silently accepts: unknown keys, keys that differ only in
// letter case, and a plain value in place of a table.
func checkKeys(meta toml.MetaData) error {
	spelling := map[string]string{}
	for _, key := range meta.Keys() {
		folded, t := slices.Clone(key), reflect.TypeFor[file]()
		for i, part := range key {
			switch t.Kind() {
			case reflect.Map:
				t = t.Elem()
			case reflect.Struct:
				folded[i] = strings.ToLower(part)
				field, known := fieldsOf(t)[folded[i]]
				if !known {
					return unknownKey(key[:i+1], t)
				}
				t = field
			}
			name, written := folded[:i+1].String(), key[:i+1].String()
			if other, seen := spelling[name]; seen && other != written {
				return fmt.Errorf("%s: also written as %s; keep one of them", written, other)
			}
			spelling[name] = written
		}
		if t.Kind() == reflect.Map && meta.Type(key...) != "Hash" {
			return fmt.Errorf("%s: must be a table; write [%s] and put its keys below", key, key)
		}
	}
	return nil
}

func fieldsOf(table reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range table.Fields() {
		fields[field.Tag.Get("toml")] = field.Type
	}
	return fields
}

func unknownKey(key toml.Key, table reflect.Type) error {
	var known []string
	for field := range table.Fields() {
		name := field.Tag.Get("toml")
		if levenshtein.ComputeDistance(strings.ToLower(key[len(key)-1]), name) <= 2 {
			return fmt.Errorf("%s: unknown key; did you mean %s?", key, name)
		}
		known = append(known, name)
	}
	fix := "the keys here are " + strings.Join(known, ", ")
	if table == reflect.TypeFor[handlerFile]() {
		fix = fmt.Sprintf("a plugin's own keys go under [%s.config], and %s", key[:len(key)-1], fix)
	}
	return fmt.Errorf("%s: unknown key; %s", key, fix)
}
