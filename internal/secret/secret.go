// Package secret keeps secrets from being sent by accident. [InFile] is the only rule for which files look like
// secrets, and a [Mask] hides known values in text.
package secret

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// InFile reports whether a file looks like a secret, by its name or its content.
// docs/trust.md states the rule for users.
func InFile(name string, content []byte) bool {
	name = strings.TrimSuffix(strings.ToLower(path.Base(name)), "~")
	if slices.Contains(backupExtensions, path.Ext(name)) {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return isEnvFile(name) || slices.Contains(secretNames, name) || slices.Contains(keyExtensions, path.Ext(name)) ||
		secretContent().Match(content)
}

var (
	secretNames = []string{
		"id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk",
		".netrc", ".pgpass", ".git-credentials", ".pypirc",
	}
	// keyExtensions belong to private keys in formats that secretContent cannot recognise.
	keyExtensions = []string{".key", ".p8", ".p12", ".pfx", ".jks", ".keystore"}
	// backupExtensions mark a copy of the file whose name comes before them.
	backupExtensions = []string{".bak", ".backup", ".old", ".orig", ".save"}
	// templateWords mark an env file that shows the variables without their values.
	templateWords = []string{"example", "sample", "template", "tmpl", "tpl", "dist"}
)

// isEnvFile matches .env, .env.local, .env-prod, .envrc and prod.env.
func isEnvFile(name string) bool {
	words := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("._-~", r) })
	if len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return slices.Contains(templateWords, word) }) {
		return false
	}
	return strings.HasSuffix(name, ".env") || (name[0] == '.' && (words[0] == "env" || words[0] == "envrc"))
}

// secretContent matches a private key or a stored login. A PEM header counts only
// if a line break follows it, so code that merely mentions one does not match. That
// break may be the two characters \n, as in a JSON key file.
var secretContent = sync.OnceValue(func() *regexp.Regexp {
	const header = `-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----`
	return regexp.MustCompile(header + `(\r?\n|(\\r)?\\n[\w+/]{16})|PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[0-9A-Z]{58}` +
		`|(?i:_authToken *= *["']?[\w-]{16}|aws_secret_access_key["']? *[=:] *["']?[\w+/]{40})`)
})
