package patch

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// This file turns states into git's trees and commits, and compares them.

// gitlink is the mode of a submodule, which no patch carries.
const gitlink handoff.FileMode = "160000"

var emptyTrees = map[string]string{
	"sha1":   "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
	"sha256": "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
}

// treeOf returns the tree of commit. commit may also be a tree, or "" for the empty tree.
func (c *Checkout) treeOf(commit string) (tree string, err error) {
	if commit == "" {
		return emptyTrees[c.format], nil
	}
	if tree = c.trees[commit]; tree == "" {
		tree, err = c.work.line(nil, "rev-parse", "--quiet", "--verify", commit+"^{tree}")
		c.trees[commit], c.trees[tree] = tree, tree
	}
	return tree, err
}

// tree returns the tree that has the files of s.
func (c *Checkout) tree(s State) (string, error) {
	if len(s.Files) == 0 {
		return c.treeOf(s.Base)
	}
	trees, err := c.commit(node{ref: "state", state: s})
	if err != nil {
		return "", err
	}
	return trees[0], nil
}

// A node is a commit to make in the scratch repository. Its parent is a commit, the ref
// of an earlier node, or "".
type node struct {
	ref, parent string
	state       State
}

// commit makes a branch for each node, and returns their trees.
func (c *Checkout) commit(nodes ...node) (trees []string, err error) {
	var stream []byte
	refs := map[string]string{}
	for _, n := range nodes {
		root, err := c.treeOf(n.state.Base)
		if err != nil {
			return nil, c.need(n.state.Base)
		}
		refs[n.ref] = "refs/heads/" + n.ref
		stream = fmt.Appendf(stream, "commit %s\ncommitter xfer <> 0 +0000\ndata 0\n", refs[n.ref])
		if n.parent != "" {
			stream = fmt.Appendf(stream, "from %s\n", cmp.Or(refs[n.parent], n.parent))
		}
		stream = fmt.Appendf(stream, "deleteall\nM 040000 %s \"\"\n", root)
		var additions []byte // They come last, since a file may take the place of a folder.
		for name, v := range n.state.Files {
			if v.Exists() {
				additions = fmt.Appendf(additions, "M %s %s %s\n", v.Mode, v.Object, configValue(name))
			} else {
				stream = fmt.Appendf(stream, "D %s\n", configValue(name))
			}
		}
		stream = append(append(stream, additions...), "ls \"\"\n\n"...)
	}
	out, err := c.scratch.line(stream, "-c", "core.hooksPath=/dev/null", "-c", "core.ignoreCase=false", "-c", "core.fsync=none", "fast-import", "--quiet", "--force")
	for line := range strings.Lines(out) {
		tree := emptyTrees[c.format]
		if id, ok := strings.CutPrefix(strings.TrimSpace(line), "040000 tree "); ok {
			tree, _, _ = strings.Cut(id, "\t")
		}
		trees, c.trees[tree] = append(trees, tree), tree
	}
	return trees, err
}

// diffTrees returns git's comparison of two trees.
func (c *Checkout) diffTrees(from, to string, options ...string) (changes []handoff.Change, err error) {
	if from == to {
		return nil, nil
	}
	fields, err := c.work.fields(append(append([]string{"diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--ignore-submodules=none"}, options...), from, to)...)
	version := func(path, mode, object string) (v handoff.Version) {
		if mode != "000000" {
			v = handoff.Version{Path: path, Mode: handoff.FileMode(mode), Object: object}
		}
		return v
	}
	for err == nil && len(fields) >= 2 {
		facts, paths := strings.Fields(fields[0][1:]), 1 // two modes, two objects and a status
		if facts[4][0] == 'R' {
			paths = 2
		}
		changes = append(changes, handoff.Change{Before: version(fields[1], facts[0], facts[2]), After: version(fields[paths], facts[1], facts[3])})
		fields = fields[1+paths:]
	}
	return changes, err
}

// Compare returns the change from one state to another. Its Base is that of from.
func (c *Checkout) Compare(from, to State) (Delta, error) {
	a, err := c.tree(from)
	if err != nil {
		return Delta{}, err
	}
	b, err := c.tree(to)
	if err != nil {
		return Delta{}, err
	}
	changes, err := c.diffTrees(a, b)
	return DeltaOf(&handoff.Patch{Base: from.Base, Changes: changes}), err
}

// sides returns two trees that have only d's files, before and after.
func (c *Checkout) sides(d Delta) ([]string, error) {
	return c.commit(node{ref: "before", state: State{Files: d.Before}}, node{ref: "after", state: State{Files: d.After}})
}

// list returns d's changes, sorted by path. It detects renames, and lists each as one change.
func (c *Checkout) list(d Delta) (changes []handoff.Change, err error) {
	var added, deleted bool
	for _, name := range d.After.Paths() {
		changes = append(changes, handoff.Change{Before: d.Before[name], After: d.After[name]})
		added, deleted = added || !d.Before[name].Exists(), deleted || !d.After[name].Exists()
	}
	if !added || !deleted {
		return changes, nil
	}
	sides, err := c.sides(d)
	if err != nil {
		return nil, err
	}
	return c.diffTrees(sides[0], sides[1], "--find-renames")
}

// Diff returns changes as git diff would print them.
func (c *Checkout) Diff(deltas []Delta) (text []byte, err error) {
	for _, d := range combine(deltas) {
		sides, err := c.sides(d)
		if err != nil {
			return nil, err
		}
		out, err := c.work.run(nil, "diff-tree", "-r", "--find-renames", "--patch", "--binary", sides[0], sides[1])
		if text = append(text, out...); err != nil {
			return nil, err
		}
	}
	return text, nil
}
