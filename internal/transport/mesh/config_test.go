package mesh

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const secret = "s3cr3t"

func sessionFrom(t *testing.T, content string, src Source) (*session, error) {
	t.Helper()
	src.File = filepath.Join(t.TempDir(), "mesh.config.json")
	if content != "" {
		if err := os.WriteFile(src.File, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := NewClient(src)
	if err != nil {
		return nil, err
	}
	return c.open(t.Context())
}

func TestConfig(t *testing.T) {
	t.Setenv("SHELL", "/bin/sh")
	t.Setenv("MESH_TOKEN", secret)
	t.Setenv("MESH_SPACE", "team")
	for _, tc := range []struct {
		file string
		src  Source
		want string // endpoint, namespace, token, pool
	}{
		{file: `{"endpoint": " http://e ", "$schema": 1}`, want: "http://e default  "},
		{file: "\ufeff{\r\n\"endpoint\": \"HTTP://e\",\r\n\"token\": \"t\", \"pool\": \" p \"}\r\n", want: "http://e default t p"},
		{file: `{"endpoint": "http://e", "token": "${MESH_TOKEN}", "namespace": "$MESH_SPACE"}`, want: "http://e team s3cr3t "},
		{file: `{"endpoint": "http://e", "token": "!echo ' '$MESH_TOKEN", "namespace": 7}`, want: "http://e default s3cr3t "},
		{file: `{"endpoint": "http://e", "token": "a", "pool": "a"}`, src: Source{Token: "b", Pool: "c"}, want: "http://e default b c"},
		{file: "not read", src: Source{Engine: "https://f", Token: "!$MESH_TOKEN", Namespace: "n"}, want: "https://f n !$MESH_TOKEN "},
	} {
		s, err := sessionFrom(t, tc.file, tc.src)
		if err != nil {
			t.Errorf("%q: %v", tc.file, err)
		} else if got := strings.Join([]string{s.client.endpoint.String(), s.namespace, s.token, s.client.pool}, " "); got != tc.want {
			t.Errorf("%q: got %q, want %q", tc.file, got, tc.want)
		}
	}
}

func TestConfigErrors(t *testing.T) {
	t.Setenv("SHELL", "/bin/sh")
	const engine = `{"endpoint": "http://e", `
	for file, want := range map[string]string{
		"":                                      "does not exist; create it",
		"{\n\"token\": s3cr3t}":                 "line 2 is not valid JSON",
		"\xff\xfe{\x00}\x00":                    "not valid JSON in UTF-8",
		`["s3cr3t"]`:                            "must hold a JSON object",
		`{"token": "s3cr3t"}`:                   `"endpoint" must be the engine's URL`,
		`{"endpoint": "host:6420"}`:             "starting with http://",
		`{"endpoint": "http://ns:s3cr3t@e"}`:    "must not hold a user",
		`{"endpoint": "http://e?token=s3cr3t"}`: "must not hold a user",
		engine + `"token": ["s3cr3t"]}`:         `"token" must be a string`,
		engine + `"pool": " "}`:                 `"pool" must be a name`,
		engine + `"namespace": "!id"}`:          "cannot be a !command",
		engine + `"token": "$MESH_UNSET"}`:      "MESH_UNSET is not set; export it",
		engine + `"token": "Bearer s3cr3t"}`:    "give the token alone",
		engine + `"token": "!true"}`:            "printed nothing",

		engine + `"token": "!echo s3cr3t; echo s3cr3t >&2; exit 3"}`: "exit status 3",
	} {
		_, err := sessionFrom(t, file, Source{})
		if err == nil {
			t.Errorf("%q: no error", file)
		} else if got := err.Error(); !strings.HasPrefix(got, "mesh is not configured: ") || !strings.Contains(got, want) || strings.Contains(got, secret) {
			t.Errorf("%q: got %q, want %q and no token", file, got, want)
		}
	}
}

func TestWarning(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"http://127.0.0.1:6420": false, "http://[::1]": false, "http://LocalHost:1": false, "https://example.com": false,
		"http://example.com": true, "http://192.0.2.1": true, "http://127.0.0.1.example.com": true,
	} {
		c, err := NewClient(Source{Engine: endpoint})
		if err != nil {
			t.Fatal(err)
		}
		if got := c.Warning(); (got != "") != want {
			t.Errorf("%s: warning %q, want one: %t", endpoint, got, want)
		}
	}
}

func variables(name string) (string, bool) {
	value, ok := map[string]string{"A": "x", "A_1": "$A", "EMPTY": ""}[name]
	return value, ok
}

func TestExpand(t *testing.T) {
	for template, want := range map[string]string{
		"$A-${A}b": "x-xb", "$A_1": "$A", "a${EMPTY}b": "ab", "$$A": "$A", "$$$A": "$x", "$!cmd": "!cmd",
		"${A": "${A", "${1x}": "${1x}", "${}": "${}", "$1 $ $é$": "$1 $ $é$",
	} {
		if got, err := expand(template, variables); got != want || err != nil {
			t.Errorf("expand(%q) = %q, %v; want %q", template, got, err, want)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"$A", "${A}$$", "!$!", "${", "${$A}", "$UNSET", "\xff$"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := expand(text, variables); !strings.Contains(text, "$") && (got != text || err != nil) {
			t.Errorf("plain text %q became %q, %v", text, got, err)
		}
		escaped := string(literal(text))
		if got, err := expand(escaped, variables); got != text || err != nil || strings.HasPrefix(escaped, "!") {
			t.Errorf("literal %q, written %q, became %q, %v", text, escaped, got, err)
		}
	})
}

func TestTheTokensCommandRunsOnceAMinute(t *testing.T) {
	t.Chdir(t.TempDir())
	s, err := sessionFrom(t, `{"endpoint": "http://e", "token": "!printf x >>runs; cat runs"}`, Source{})
	if err != nil {
		t.Fatal(err)
	}
	c := s.client
	if s, err = c.open(t.Context()); err != nil || s.token != "x" {
		t.Fatalf("within the minute: %+v, %v", s, err)
	}
	c.lastToken.Load().at = time.Now().Add(-tokenLifetime)
	if s, err = c.open(t.Context()); err != nil || s.token != "xx" {
		t.Errorf("after the minute: %+v, %v", s, err)
	}
}
