package argv

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
)

func TestSplit(t *testing.T) {
	for line, want := range map[string][]string{
		"run  -v\r\n":               {"run", "-v"},
		`notify '#ops' a#b \#c ""#`: {"notify", "#ops", "a#b", "#c", "#"},
		`grep '\d+' "a\\b" "\""`:    {"grep", `\d+`, `a\b`, `"`},
		`my\ run a\ #b ""`:          {"my run", "a #b", ""},
		`sh -c 'a | b > c' "x;y"`:   {"sh", "-c", "a | b > c", "x;y"},
		`get h?a=1&b=2 '$HOME' "*"`: {"get", "h?a=1&b=2", "$HOME", "*"},
		`sh -ec "cat $HOME/*"`:      {"sh", "-ec", "cat $HOME/*"},
		`git log HEAD~1 a$ \* "$1"`: {"git", "log", "HEAD~1", "a$", "*", "$1"},
	} {
		if got, err := split(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("split(%q) = %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestSplitRefuses(t *testing.T) {
	for want, lines := range map[string][]string{
		"empty":         {"", " \n", `"" a`},
		"starts with #": {"notify #ops hi", "# all"},
		"needs a shell": {"a | b", "a>f", "a 2>&1", "a && b", "a&&b", "a; b", "a &", "a <f", "rm *.tmp", "rm $HOME/x", `rm "${HOME}"`, "a $(b)", "a `b`", "a ~/x"},
		"never closed":  {`a "b`, `it's`},
		"backslash":     {`grep "\d+"`, `grep \d`, "a \\\nb", `a\`},
		"UTF-8":         {"a \xff"},
		"NUL":           {"a \x00"},
	} {
		for _, line := range lines {
			if got, err := split(line); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("split(%q) = %q, %v; want an error with %q", line, got, err, want)
			}
		}
	}
}

func TestUnmarshal(t *testing.T) {
	// Each value is both JSON and TOML.
	for value, want := range map[string]Command{
		`"a 'b c'"`: {"a", "b c"}, `["a", "#", "|"]`: {"a", "#", "|"},
		`[]`: nil, `["a", 1]`: nil, `1`: nil, `"a #b"`: nil,
	} {
		var fromJSON, fromTOML struct{ C Command }
		jsonErr := json.Unmarshal([]byte(`{"C":`+value+`}`), &fromJSON)
		tomlErr := toml.Unmarshal([]byte("C = "+value), &fromTOML)
		if want == nil {
			if jsonErr == nil || tomlErr == nil {
				t.Errorf("%s: errors %v and %v; want two", value, jsonErr, tomlErr)
			}
		} else if !slices.Equal(fromJSON.C, want) || !slices.Equal(fromTOML.C, want) {
			t.Errorf("%s: got %q (%v) and %q (%v); want %q", value, fromJSON.C, jsonErr, fromTOML.C, tomlErr, want)
		}
	}
}

func TestResolve(t *testing.T) {
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ program, dir, want string }{
		{"./run", "/etc/x", "/etc/x/run"}, {"bin/run", "/x", "/x/bin/run"},
		{"run", "/x", "run"}, {"/run", "/x", "/run"}, {"./run", ".", here + "/run"},
	} {
		command := Command{c.program, "./arg"}
		if got := command.Resolve(c.dir); !slices.Equal(got, Command{c.want, "./arg"}) || command[0] != c.program {
			t.Errorf("%q in %q = %q, want %q", c.program, c.dir, got, c.want)
		}
	}
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for name, mode := range map[string]os.FileMode{"run": 0o700, "text": 0o600} {
		if err := os.WriteFile(name, nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := (Command{"run"}).Find("/nowhere:" + dir); got != filepath.Join(dir, "run") {
		t.Errorf("Find = %q, %v", got, err)
	}
	for program, want := range map[string]string{"run": "not on PATH", "./text": "chmod +x", "./none": "does not exist", "~/run": "no shell"} {
		if _, err := (Command{program}).Find(".:"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Find(%q): error %v, want %q", program, err, want)
		}
	}
}

func FuzzSplitUndoesJoin(f *testing.F) {
	f.Add("./run.sh", "it's #1; $(x) \\ \"y\" &")
	f.Fuzz(func(t *testing.T, program, argument string) {
		_, _ = split(argument)
		want := []string{program, argument}
		if checkWords(want) != nil || !utf8.ValidString(program+" "+argument) {
			return
		}
		if got, err := split(Join(want...)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gives %q, %v", Join(want...), got, err)
		}
	})
}
