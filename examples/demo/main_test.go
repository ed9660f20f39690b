package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestDemoPrintsWhatTheREADMEShows(t *testing.T) {
	cmd := exec.Command("go", "run", "./examples/demo")
	cmd.Dir, cmd.Stderr = "../..", os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	ids := regexp.MustCompile(`\w+-\w{6} landed as \w+`)
	got := ids.ReplaceAllString(string(out), "LANDED")
	if strings.Count(got, "LANDED") != 3 || !strings.Contains(ids.ReplaceAllString(string(readme), "LANDED"), got) {
		t.Errorf("the README does not show this:\n%s", out)
	}
}
