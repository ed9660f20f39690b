package mcp

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// The MCP server runs outside the host's sandbox and permission rules, often without the user being asked, and
// must not become a way to bypass them. So it reads only regular files in the project or in the temporary
// directory.

// readFile reads the file that an agent in cwd wants to send as a document.
func readFile(path, cwd string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(cwd, path)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", fmt.Errorf("file: %w", err)
	}
	if err := checkPlace(resolved, workspace.ProjectOf(cwd)); err != nil {
		return "", err
	}
	if info, err := os.Stat(resolved); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a plain file", path)
	}
	text, err := mailbox.ReadDocument(resolved, nil)
	if secret.InFile(resolved, []byte(text)) || secret.InFile(path, nil) {
		return "", fmt.Errorf("%s looks like a secret, so it is not sent; only your user can send it, from a shell", path)
	}
	return text, err
}

// readAttachments is like readFile, for attachments.
func readAttachments(paths []string, cwd string) (files []handoff.Attachment, _ error) {
	for _, path := range paths {
		content, err := readFile(path, cwd)
		if err != nil {
			return nil, err
		}
		a, err := handoff.NewAttachment(filepath.Base(path), strings.NewReader(content), int64(len(content)))
		files = append(files, a)
		if err := cmp.Or(err, handoff.CheckAttachments(files)); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// checkPlace returns an error unless the location of path allows the file to be sent. Symbolic links in path must
// already be resolved.
func checkPlace(path, project string) error {
	home, _ := os.UserHomeDir()
	holds := func(root string) bool { // The home folder is never a project.
		return identity.Within(path, root) && (!workspace.HoldsHome(root) || !identity.Within(path, home))
	}
	switch {
	case !holds(os.TempDir()) && workspace.HoldsHome(project):
		return fmt.Errorf("%s is outside %s, and the home folder is no project; give its text as document", path, os.TempDir())
	case !holds(os.TempDir()) && !holds(project):
		return fmt.Errorf("%s is outside %s and %s; give its text as document", path, project, os.TempDir())
	case strings.Contains(strings.ToLower(path)+"/", "/.git/"):
		return fmt.Errorf("%s is one of git's own files, which can hold logins, so it is not sent", path)
	}
	if _, err := os.Lstat(filepath.Join(workspace.ProjectOf(filepath.Dir(path)), ".git")); err != nil {
		return nil //nolint:nilerr // it is in no checkout
	}
	ignored, err := patch.Ignored(path)
	if ignored {
		return fmt.Errorf("git ignores %s, which may be private, so it is not sent; give the text that is needed as document", path)
	}
	return err
}
