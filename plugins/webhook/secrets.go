package webhook

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// secretsOf returns the strings to mask in errors, because they may be secret and a response may echo
// them. They are the signing secret, every part of the URL except the host, and every word of the
// headers' values.
func secretsOf(u *url.URL, headers map[string]string, signingSecret string) []string {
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
	return parts
}
