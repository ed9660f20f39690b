package patch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// This file makes a commit in a clone, and moves the user's branch to it.

// unfinished maps each file that git keeps during an operation, such as a merge, to the name of that operation.
var unfinished = map[string]string{
	"MERGE_HEAD": "merge", "rebase-merge": "rebase", "rebase-apply": "rebase or git am", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert", "BISECT_LOG": "bisect",
}

// Branch returns the branch that is checked out, and its commit. It fails if HEAD is detached, if the branch has no
// commit, or if an operation such as a merge is in progress.
func (r *Repository) Branch() (name, tip string, err error) {
	for file, operation := range unfinished {
		if durable.Exists(filepath.Join(r.gitDir, file)) {
			return "", "", fmt.Errorf("a %s is in progress in %s; finish or abort it first", operation, r.Root)
		}
	}
	ref, err := r.git.line(nil, "symbolic-ref", "--quiet", "HEAD")
	if exitStatus(err) == 1 {
		return "", "", fmt.Errorf("HEAD is detached in %s; switch to a branch first", r.Root)
	}
	if name, tip = strings.TrimPrefix(ref, "refs/heads/"), r.Head(); tip == "" && err == nil {
		err = fmt.Errorf("the branch %s has no commit yet; make one first", name)
	}
	return name, tip, err
}

// CheckIdentity returns an error if git has no author or committer identity for this repository.
func (r *Repository) CheckIdentity() error {
	if err := cmp.Or(r.git.do(nil, "var", "GIT_AUTHOR_IDENT"), r.git.do(nil, "var", "GIT_COMMITTER_IDENT")); exitStatus(err) != 0 {
		return errors.New("git does not know who you are; set user.name and user.email with git config")
	}
	return nil
}

// Trailers searches the history of HEAD for the trailer key, and maps each value to the commit that has it. If after
// is a commit that c has, the search skips that commit and its ancestors.
func (c *Checkout) Trailers(key, after string) (map[string]string, error) {
	commits := map[string]string{}
	if c.head == "" || c.head == after {
		return commits, nil
	}
	args := []string{"rev-list", "--no-commit-header", "--format=%H%n%b%x00", "--fixed-strings", "--grep=" + key + ": ", c.head}
	if after != "" && c.Has(after) {
		args = append(args, "^"+after)
	}
	messages, err := c.work.fields(args...)
	for _, message := range messages {
		id, body, _ := strings.Cut(strings.TrimSpace(message), "\n")
		for line := range strings.Lines(body) {
			if value, ok := strings.CutPrefix(strings.TrimSpace(line), key+": "); ok {
				commits[value] = id
			}
		}
	}
	return commits, err
}

// Attach puts the rebuilt clone c on a branch with the given name and tip. The name should be that of the user's
// branch, because hooks may look at it.
func (k Clone) Attach(c *Checkout, branch, tip string) error {
	c.head = tip
	return k.attach(branch, tip)
}

func (k Clone) attach(branch, tip string) error {
	ref := filepath.Join(k.gitDir, "refs", "heads", branch)
	return cmp.Or(os.MkdirAll(filepath.Dir(ref), 0o700), os.WriteFile(ref, []byte(tip+"\n"), 0o600), k.setHead("ref: refs/heads/"+branch))
}

// Stage checks out a state, ready to be committed, and reports whether it differs from HEAD.
// The changed files pass through the user's filters again, so the tree that it returns is
// what the user's own git add would make of them.
func (k Clone) Stage(c *Checkout, s State) (tree string, changed bool, err error) {
	d, err := c.Compare(State{Base: c.head}, s)
	if err != nil || d.Empty() {
		return "", false, err
	}
	if tree, err = c.tree(s); err == nil {
		err = k.Fill(tree)
	}
	if written := d.Only(func(name string) bool { return d.After[name].Exists() }); !written.Empty() && err == nil {
		paths := []byte(strings.Join(written.After.Paths(), "\x00"))
		err = k.git.do(paths, "--literal-pathspecs", "add", "--renormalize", "--pathspec-from-file=-", "--pathspec-file-nul")
	}
	if err != nil {
		return "", false, err
	}
	tree, err = k.git.line(nil, "write-tree", "--missing-ok")
	head, _ := c.treeOf(c.head)
	return tree, tree != head, err
}

// ErrHook is wrapped by the error for a commit that one of the user's hooks refused.
var ErrHook = errors.New("a git hook refused the commit")

// Commit commits tree on top of tip, with the user's identity, hooks and signing. A hook may change the files, so
// Commit returns both the commit and the tree that was actually committed. It passes git's output to read. If a hook
// refuses the commit, the error is [ErrHook].
func (k Clone) Commit(branch, tip, tree, message string, read func(io.Reader)) (commit, committed string, err error) {
	// Use the hooks folder of the user's repository. A relative hooksPath may be ignored by git, and so
	// be missing from the clone.
	hooks, err := k.source.git.line(nil, "rev-parse", "--git-path", "hooks")
	if err = cmp.Or(err, k.attach(branch, tip), k.git.do(nil, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree)); err != nil {
		return "", "", err
	}
	cmd := k.git.command("-c", "core.hooksPath="+absolute(k.source.git.dir, hooks), "commit", "--quiet", "--cleanup=whitespace", "--file=-")
	// A hook must not inherit GIT_DIR. It is safe to let git find .git by itself, because we have
	// just written that folder.
	cmd.Env, cmd.Stdin = Environ(), strings.NewReader(message)
	said, err := k.runLogged(cmd)
	if read(bytes.NewReader(said)); exitStatus(err) == 1 {
		return "", "", ErrHook
	} else if err != nil {
		return "", "", fmt.Errorf("git commit failed: %s", oneLine(said))
	}
	ids, err := k.git.line(nil, "rev-parse", "HEAD", "HEAD^{tree}", "HEAD^@")
	if all := strings.Fields(ids); err == nil && slices.Equal(all[2:], []string{tip}) {
		return all[0], all[1], nil
	}
	return "", "", cmp.Or(err, errors.New("a git hook made a commit of its own"))
}

// ErrMoved means that the user's branch has moved or been switched since the new commit was made on top of it.
var ErrMoved = errors.New("the branch has moved")

// FastForward moves the user's branch from tip to commit, which was made in the clone c, and updates the user's
// files. It returns [ErrMoved] if the branch is no longer at tip. It fails without moving the branch if that would
// overwrite content that is in no commit.
func (k Clone) FastForward(c *Checkout, branch, tip, commit string) error {
	p, err := c.Seal(newDelta(commit), []handoff.Commit{{ID: commit}})
	if err == nil {
		err = k.source.Receive(p)
	}
	if err != nil {
		return err
	}
	moved := func() error {
		nowOn, now, err := k.source.Branch()
		if err == nil && (nowOn != branch || now != tip) {
			err = ErrMoved
		}
		return err
	}
	if err := moved(); err != nil {
		return err
	}
	cmd := k.source.git.command("merge", "--quiet", "--ff-only", "--no-squash", "--no-overwrite-ignore", "--no-autostash", commit)
	// Git must finish even if we are killed, so it has a session of its own.
	cmd.Env, cmd.SysProcAttr, cmd.ExtraFiles = Environ(), &syscall.SysProcAttr{Setsid: true}, []*os.File{k.git.lock}
	if said, err := k.runLogged(cmd); err != nil && k.source.Head() != commit {
		return cmp.Or(moved(), fmt.Errorf("git refused to move the branch: %s", oneLine(said)))
	}
	return nil
}

// runLogged runs cmd and returns its output. The output goes through a file, because a pipe would break if we were
// killed, and would stay open if a hook left a process behind.
func (k Clone) runLogged(cmd *exec.Cmd) ([]byte, error) {
	log, err := os.Create(filepath.Join(k.gitDir, "xfer.log"))
	if err != nil {
		return []byte(err.Error()), err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	err = cmd.Run()
	said, _ := os.ReadFile(log.Name())
	return said, err
}

func oneLine(output []byte) string {
	return inert.Short(strings.Join(strings.Fields(string(output)), " "), 1000)
}
