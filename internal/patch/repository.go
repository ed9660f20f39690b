package patch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// A Repository is one of the user's git repositories. It may be bare.
type Repository struct {
	// Root is the top folder of its files, with no symbolic link in its path. It is "" if
	// the repository is bare.
	Root string

	git       git
	gitDir    string
	commonDir string // shared by all of its worktrees; it holds the objects and the config
	format    string // sha1 or sha256
	// settings has the last value of each config key. configFiles are the files that another repository must
	// include to get the same config.
	settings    map[string]string
	configFiles []string
}

var errNoCheckout = errors.New("is not in a git checkout; run this from inside one")

// Locate returns the repository that holds dir.
func Locate(dir string) (*Repository, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	out, err := userGit(dir).line(nil, "rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-object-format", "--is-inside-work-tree", "--show-cdup")
	facts := strings.Split(out, "\n")
	switch {
	case err != nil && strings.Contains(err.Error(), "not a git repository"):
		return nil, fmt.Errorf("%s %w", dir, errNoCheckout)
	case err != nil:
		return nil, err
	case strings.Contains(dir, "\n") || len(facts) < 4:
		return nil, fmt.Errorf("the path of the repository at %q has a line break; move it", dir)
	}
	r := &Repository{gitDir: facts[0], commonDir: absolute(dir, facts[1]), format: facts[2]}
	if facts[3] == "true" {
		r.Root = filepath.Join(dir, facts[4])
	}
	r.git = userGit(cmp.Or(r.Root, r.gitDir))
	return r, r.readConfig()
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// readConfig fills in the settings and the config files. A file that includeIf adds
// is listed too, because its condition may be about this repository's path or branch.
func (r *Repository) readConfig() error {
	fields, err := r.git.fields("config", "--list", "-z", "--show-origin")
	own := []string{filepath.Join(r.commonDir, "config"), filepath.Join(r.gitDir, "config.worktree")}
	r.settings = map[string]string{}
	seen, conditional := map[string]bool{}, false
	for entry := range slices.Chunk(fields, 2) {
		key, value, _ := strings.Cut(entry[len(entry)-1], "\n")
		if file, ok := strings.CutPrefix(entry[0], "file:"); ok && !seen[file] {
			if seen[file], file = true, absolute(r.git.dir, file); conditional || slices.Contains(own, file) {
				r.configFiles = append(r.configFiles, file)
			}
		}
		r.settings[key], conditional = value, strings.HasPrefix(key, "includeif.")
	}
	return err
}

// Setting returns the value of a config key, which must be in lower case.
func (r *Repository) Setting(key string) string { return r.settings[key] }

// Head returns the commit that is checked out, or "" before the first one.
func (r *Repository) Head() string { return r.git.commit("HEAD") }

// commit returns the id of a commit, or "" if the repository lacks it.
func (g git) commit(name string) string {
	id, _ := g.line(nil, "rev-parse", "--quiet", "--verify", name+"^{commit}")
	return id
}

// share sets up gitDir as a repository that reads r's objects and config, and has no refs. Git commands in that
// repository do not change r.
func (r *Repository) share(gitDir string) error {
	config := "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = " + r.format + "\n"
	if remote := r.settings["extensions.partialclone"]; remote != "" {
		config += "partialclone = " + configValue(remote) + "\n"
	}
	for _, file := range r.configFiles {
		config += "[include]\npath = " + configValue(file) + "\n"
	}
	config += "[core]\nbare = false\nlogAllRefUpdates = always\nsparseCheckout = false\nsplitIndex = false\n[index]\nsparse = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
	files := map[string]string{"config": config, "HEAD": "ref: refs/heads/none\n", "objects/info/alternates": filepath.Join(r.commonDir, "objects") + "\n"}
	for _, name := range []string{"shallow", "info/exclude", "info/attributes"} {
		if content, err := os.ReadFile(filepath.Join(r.commonDir, name)); err == nil {
			files[name] = string(content)
		} else if durable.IgnoreMissing(err) != nil {
			return err
		}
	}
	for _, dir := range []string{"objects/info", "refs", "info"} {
		if err := os.MkdirAll(filepath.Join(gitDir, dir), 0o700); err != nil {
			return err
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(gitDir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// configValue quotes text for a config file.
func configValue(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
}
