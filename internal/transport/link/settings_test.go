package link

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestWhatTheFarShellGetsStaysText(t *testing.T) {
	const awkward = "a b'c\"$(touch marker)`touch marker`;*"
	for _, prefix := range []string{"~/", "-"} {
		home, name := t.TempDir(), strings.TrimPrefix(prefix, "~/")+awkward
		expect.OK(t, os.WriteFile(filepath.Join(home, name), []byte("#!/bin/sh\nprintf '%s\\n' \"$@\"\n"), 0o700))
		s := Settings{Name: "box", SSH: "John Doe@box", Peer: "laptop", FarProgram: prefix + awkward, FarDir: prefix + awkward}
		expect.OK(t, s.Check("/dir"))
		words := s.argv()
		if got := words[len(words)-3 : len(words)-1]; !slices.Equal(got, []string{"--", s.SSH}) {
			t.Errorf("ssh gets %q", words)
		}
		far := exec.Command("sh", "-c", words[len(words)-1])
		far.Dir = home
		out, err := far.CombinedOutput()
		files, _ := os.ReadDir(home)
		if want := "link\nserve\n--peer\nlaptop\n--dir\n./" + name + "\n"; string(out) != want || err != nil || len(files) != 1 {
			t.Errorf("the far end gets %q, and has %v: %v", out, files, err)
		}
	}
}

func TestBadSettings(t *testing.T) {
	for want, s := range map[string]Settings{
		"takes a destination": {Name: "box", SSH: "-oProxyCommand=true", Peer: "laptop"},
		"--peer":              {Name: "box", SSH: "box", Peer: "a; b"},
		"control character":   {Name: "box", SSH: "box", Peer: "laptop", FarDir: "a\nb"},
		"means the Mesh":      {Name: "mesh"},
		"lower-case":          {Name: "Box"},
		"cannot name a link":  {Name: "../box"},
		"--allow":             {Name: "box", Allow: []string{""}},
	} {
		expect.Error(t, s.Check("/dir"), want)
	}
}
