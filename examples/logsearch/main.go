// Command logsearch is an example of a long-running plugin that returns a file. It searches log files
// for the text of a task's summary, and attaches the matching lines to its reply.
//
//	[handlers.search]
//	plugin = "./logsearch"
//	timeout = "1h"
//	config = { files = "logs/*.log" }
//
// Ask with: xfer ask NAME "connection reset" --wait 1h --save results
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func main() { sdk.Serve(new(searcher)) }

type searcher struct {
	Files string `json:"files"`
}

func (s *searcher) Configure(config sdk.Config) error {
	if err := config.Decode(s); err != nil {
		return err
	}
	if _, err := filepath.Match(s.Files, ""); err != nil || s.Files == "" {
		return errors.New(`files: write a pattern, such as files = "logs/*.log"`)
	}
	if !filepath.IsAbs(s.Files) {
		s.Files = filepath.Join(config.Dir, s.Files)
	}
	return nil
}

func (s *searcher) AnswersTasks() bool { return true }

func (s *searcher) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	if h.OutDir == "" {
		return sdk.Result{}, sdk.Permanent(errors.New("only a task from a verified sender can get a file"))
	}
	// Files in OutDir are attached to the reply. If the task is cancelled, the asker still gets them.
	out, err := os.Create(filepath.Join(h.OutDir, "matches.txt"))
	if err != nil {
		return sdk.Result{}, err
	}
	defer out.Close()
	paths, _ := filepath.Glob(s.Files) // Configure has checked the pattern.
	for i, path := range paths {
		sdk.Progress(ctx, fmt.Sprintf("file %d of %d", i+1, len(paths)))
		if err := search(ctx, path, h.Summary, out); err != nil {
			return sdk.Result{}, err
		}
	}
	return sdk.Result{Reply: &sdk.Reply{Summary: fmt.Sprintf("Searched %d files", len(paths))}}, out.Close()
}

// search writes to out each line of the file at path that contains text. It stops as soon as ctx ends.
func search(ctx context.Context, path, text string, out io.Writer) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, sdk.MaxDocument)
	for n := 1; err == nil && lines.Scan(); n++ {
		if err = context.Cause(ctx); err == nil && strings.Contains(lines.Text(), text) {
			_, err = fmt.Fprintf(out, "%s:%d: %s\n", filepath.Base(path), n, lines.Text())
		}
	}
	return errors.Join(err, lines.Err())
}
