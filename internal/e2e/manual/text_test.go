package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/cli/admin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/manualtest"
)

// pages returns the text of the pages that match the patterns, by their paths.
func pages(t *testing.T, patterns ...string) map[string]string {
	all := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(manualtest.Root(), pattern))
		if len(paths) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			expect.OK(t, err)
			all[path] = string(text)
		}
	}
	return all
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for page, text := range pages(t, "*.md", "docs/*.md", "docs/internals/*.md") {
		for _, to := range link.FindAllStringSubmatch(text, -1) {
			path := page
			if to[1] != "" {
				path = filepath.Join(filepath.Dir(page), to[1])
			}
			if _, err := os.Stat(path); err != nil || (to[2] != "" && !slices.Contains(anchors(path), to[2])) {
				t.Errorf("%s links to %s", page, to[0])
			}
		}
	}
}

func anchors(page string) (all []string) {
	text, _ := os.ReadFile(page)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(text), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

// This also covers the command lines that no test can run, because they have a placeholder such as ID.
func TestEveryPrintedCommandAndFlagExists(t *testing.T) {
	line := regexp.MustCompile("(?m)(?:^|[`(|] ?)xfer ((?:[^`)|&;#\"'\n]|\"[^\"\n]*\"|'[^'\n]*')+)")
	word := regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
	root := admin.Root()
	for page, text := range pages(t, "*.md", "docs/*.md", "docs/internals/*.md") {
		for _, found := range line.FindAllStringSubmatch(text, -1) {
			words := word.FindAllString(found[1], -1)
			cmd, _, _ := root.Find(words)
			if cmd == root && words[0] != "--help" {
				t.Errorf("%s: no such command: xfer %s", page, found[1])
			}
			cmd.InitDefaultHelpFlag()
			for _, w := range words {
				if flag, ok := strings.CutPrefix(w, "--"); ok && flag != "" && cmd.Flag(flag) == nil {
					t.Errorf("%s: no flag %s in: xfer %s", page, w, found[1])
				}
			}
		}
	}
}

func TestSpecialWordsStayOnTheirOwnPages(t *testing.T) {
	for word, allowed := range map[string][]string{
		`Handoff`:          {"plugins.md"},
		`pi-xfer|\spi\b`:   {"pi-xfer.md"},
		`Mesh|@mesh|Rivet`: {"mesh.md", "pi-xfer.md"},
	} {
		for page, text := range pages(t, "README.md", "docs/*.md") {
			text, _, _ = strings.Cut(text, "\n## Documentation\n") // The README's index names every page.
			if found := regexp.MustCompile(word).FindString(text); found != "" && !slices.Contains(allowed, filepath.Base(page)) {
				t.Errorf("%s says %q", page, found)
			}
		}
	}
}
