package webhook

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// secrets are the parts of a request that its answer may echo, and that an error
// must not hold.
type secrets []string

// secretsOf takes every part of the URL but its host, and every word of the
// headers, for a secret.
func secretsOf(u *url.URL, headers map[string]string, signingSecret string) secrets {
	password, _ := u.User.Password()
	basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
	parts := slices.Concat(
		[]string{signingSecret, u.User.Username(), password, basic},
		strings.Split(u.Path, "/"), strings.Split(u.EscapedPath(), "/"),
		strings.FieldsFunc(u.RawQuery, func(r rune) bool { return r == '&' || r == '=' }),
	)
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	for _, value := range headers {
		parts = append(parts, strings.Fields(value)...)
	}
	// Shorter ones are no secret, and would be found inside ordinary words.
	return slices.DeleteFunc(parts, func(part string) bool { return len(part) < 5 })
}

// hide replaces each secret in text.
func (s secrets) hide(text string) string {
	var pairs []string
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	for _, secret := range slices.SortedFunc(slices.Values(s), longestFirst) {
		pairs = append(pairs, secret, "[secret]")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
