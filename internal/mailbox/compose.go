package mailbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// ReadDocument reads the file at path, or stdin for "-". Of one that is too
// large it reads just enough for [Mailbox.Compose] to refuse it.
func ReadDocument(path string, stdin io.Reader) (string, error) {
	if path != "-" {
		f, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("handoff file not found: %s", path)
		}
		if err != nil {
			return "", err
		}
		defer f.Close()
		stdin = f
	}
	data, err := io.ReadAll(io.LimitReader(stdin, handoff.MaxDocument+1))
	return string(data), err
}

// Compose makes a Draft ready to send: it gives it an id if it has none, stamps
// its document, adds its patch, and checks it.
func (m *Mailbox) Compose(d Draft) (handoff.Handoff, error) {
	h, _, err := m.compose(d)
	return h, err
}

// compose also returns notes for the sender.
func (m *Mailbox) compose(d Draft) (h handoff.Handoff, notes []string, err error) {
	if d.Git != "" {
		if notes, err = m.takePatch(&d); err != nil {
			return h, nil, transport.Permanent(err)
		}
	}
	if d.patch != "" {
		terms := *cmp.Or(d.terms, new(handoff.Terms))
		terms.PatchSize = len(d.patch)
		d.terms = &terms
	}
	h, err = m.stamp(d)
	return h, notes, err
}

func (m *Mailbox) stamp(d Draft) (handoff.Handoff, error) {
	h := handoff.Handoff{
		ID: cmp.Or(d.ID, handoff.NewID()), From: m.name, To: d.To.Name,
		Kind: d.Kind, ReplyTo: d.ReplyTo, Summary: strings.TrimSpace(d.Summary), Document: d.Document, Hops: max(d.Hops, m.hops),
	}
	switch {
	case h.To == "" || h.Summary == "":
		return h, transport.Permanent(errors.New("the target and the summary must not be empty"))
	case len(h.Document) >= handoff.MaxDocument:
		return h, transport.Permanent(fmt.Errorf("the document is too large: the limit is %d bytes, stamps included", handoff.MaxDocument))
	case !utf8.ValidString(h.Document):
		return h, transport.Permanent(errors.New("the document is not UTF-8; convert it first, for example with iconv"))
	case !utf8.ValidString(h.Summary + " " + h.From + " " + h.To + " " + h.ReplyTo):
		return h, transport.Permanent(errors.New("the summary or a name is not UTF-8"))
	}
	if !d.Verbatim {
		h.Document = handoff.Unstamped(h.Document, !d.exact)
	}
	h.Stamp(originOf(cmp.Or(d.Cwd, m.dir.Metadata(m.name).Cwd)), d.terms)
	h.Document += d.patch
	if err := h.Check(); err != nil {
		return h, transport.Permanent(err)
	}
	return h, nil
}

func originOf(cwd string) *handoff.Origin {
	if cwd == "" {
		return nil
	}
	machine, _ := os.Hostname() // the stamp allows an empty one
	return &handoff.Origin{Cwd: cwd, Project: filepath.Base(cwd), Machine: machine, Branch: branchOf(cwd)}
}

// ProjectOf returns the root of the checkout that holds dir, or else dir. A checkout
// of the home folder, as for dotfiles, does not count.
func ProjectOf(dir string) string {
	for root := dir; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil && !HoldsHome(root) {
			return root
		}
	}
	return dir
}

// HoldsHome reports whether dir is the user's home folder, or a folder above it.
func HoldsHome(dir string) bool {
	home, err := os.UserHomeDir()
	return err == nil && identity.Within(home, dir)
}

// branchOf reads the branch of a checkout whose root is cwd, without git.
func branchOf(cwd string) string {
	gitDir := filepath.Join(cwd, ".git")
	if link, err := os.ReadFile(gitDir); err == nil { // a worktree or submodule
		gitDir = strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:"))
		if !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(cwd, gitDir)
		}
	}
	head, _ := os.ReadFile(filepath.Join(gitDir, "HEAD"))
	branch, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
	if !ok {
		return ""
	}
	return strings.ToValidUTF8(branch, "_")
}
