package argv

import (
	"slices"
	"strings"
)

// Getenv returns the value of key in a list of KEY=value, or "". As for a child
// process, the last entry wins.
func Getenv(list []string, key string) string {
	for _, variable := range slices.Backward(list) {
		if value, ok := strings.CutPrefix(variable, key+"="); ok {
			return value
		}
	}
	return ""
}
