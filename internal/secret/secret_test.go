package secret

import (
	"strings"
	"testing"
)

func TestWhichFilesLookLikeSecrets(t *testing.T) {
	const header = "-----BEGIN " + "RSA PRIVATE KEY-----"
	for _, c := range []struct {
		name, content string
		want          bool
	}{
		{name: ".env", want: true},
		{name: "app/.ENV.local", want: true},
		{name: ".env-prod", want: true},
		{name: ".env~", want: true},
		{name: ".envrc", want: true},
		{name: "prod.env", want: true},
		{name: "prod.env.bak", want: true},
		{name: "id_rsa.old", want: true},
		{name: "main.go.orig"},
		{name: ".npmrc", content: `//example.test/:_authToken="` + strings.Repeat("x", 20) + `"`, want: true},
		{name: "creds.sh", content: "export AWS_SECRET_ACCESS_KEY=" + strings.Repeat("x", 40), want: true},
		{name: "terraform.tfvars", content: `aws_secret_access_key = "` + strings.Repeat("x", 40) + `"`, want: true},
		{name: "c.yml", content: "aws_secret_access_key: " + strings.Repeat("x", 40), want: true},
		{name: "ci.yml", content: "AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}"},
		{name: "keys/id_ed25519", want: true},
		{name: "store.p12", want: true},
		{name: "deploy", content: header + "\r\nmade-up\r\n", want: true},
		{name: "account.json", content: `{"key": "` + header + `\nMadeUpMadeUpMadeUp\n"}`, want: true},
		{name: ".npmrc", content: "//example.test/:_authToken=" + strings.Repeat("x", 20), want: true},
		{name: ".npmrc", content: "//example.test/:_authToken=${TOKEN}"},
		{name: ".env.example"},
		{name: ".env.local.sample"},
		{name: "example.env"},
		{name: ".environment"},
		{name: ".env/pyvenv.cfg"},
		{name: "env.go"},
		{name: "id_ed25519.pub"},
		{name: "cert.pem", content: "-----BEGIN CERTIFICATE-----\nmade-up\n"},
		{name: "pem.go", content: `const header = "` + header + `\n"`},
	} {
		if got := InFile(c.name, []byte(c.content)); got != c.want {
			t.Errorf("InFile(%q, %q) = %v", c.name, c.content, got)
		}
	}
}

func TestMask(t *testing.T) {
	mask := NewMask("tok-0123456789", "1", "first line\nsecond'line two")
	for text, want := range map[string]string{
		"curl -H tok-0123456789: exit 1":           "curl -H [secret]: exit 1",
		"stderr: …3456789 was refused":             "stderr: …[secret] was refused",
		"with tok-012…":                            "with [secret]…",
		`+ echo 'first line | second'\''line two'`: `+ echo '[secret] | [secret]'\''[secret]'`,
	} {
		if got := mask.Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
