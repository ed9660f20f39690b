package argv

import (
	"slices"
	"strings"
)

// Getenv returns the value of key in a list of KEY=value pairs, or "". If key appears more than once,
// the last entry wins, as it does for a child process.
func Getenv(list []string, key string) string {
	for _, variable := range slices.Backward(list) {
		if value, ok := strings.CutPrefix(variable, key+"="); ok {
			return value
		}
	}
	return ""
}
