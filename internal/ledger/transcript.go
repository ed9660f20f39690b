package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A transcript records what a task's agent says and does. It is a file of JSON lines in the task's folder. When
// that file is full, it is renamed to replace the older file, so an append never reads or copies anything. The two
// files are called the halves of the transcript.

const (
	transcriptFile, olderTranscriptFile = "transcript", "transcript.older"
	// maxTranscript is the size in bytes of each half.
	maxTranscript = 2 << 20
)

// A Remark is one entry of a transcript.
type Remark struct {
	At store.Time `json:"at"`
	// Kind is "text" for what the agent says, and "tool" for a tool that it uses.
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// TranscriptPath returns the path of the file to which a task's transcript is appended.
func (l *Ledger) TranscriptPath(key task.Key) string { return l.TaskPath(key, transcriptFile) }

// Transcribe appends r to a task's transcript. If r has no text, Transcribe only updates the file's modification
// time, as a sign of life. It does not fsync, and calls for one task must not overlap.
func (l *Ledger) Transcribe(key task.Key, r Remark) error {
	path := l.TranscriptPath(key)
	if info, err := os.Stat(path); err != nil {
		_ = os.MkdirAll(filepath.Dir(path), 0o700) // OpenFile reports the error.
	} else if r.Text == "" {
		return os.Chtimes(path, time.Time{}, r.At.Time)
	} else if info.Size() >= maxTranscript {
		_ = os.Rename(path, l.TaskPath(key, olderTranscriptFile)) // If this fails, the next append tries again.
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if line, _ := wire.Encode(r); r.Text != "" {
		_, err = f.Write(line)
	}
	return cmp.Or(err, f.Close())
}

// LastSignOfLife returns when a task's transcript was last touched, or the zero time.
func (l *Ledger) LastSignOfLife(key task.Key) time.Time {
	if info, err := os.Stat(l.TranscriptPath(key)); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// A TranscriptReader reads a transcript as it grows.
type TranscriptReader struct {
	paths [2]string
	// last is the half that was read last, and offset is how much of it has been read.
	last   fs.FileInfo
	offset int64
}

// Transcript returns a reader at the start of a task's transcript.
func (l *Ledger) Transcript(key task.Key) *TranscriptReader {
	return &TranscriptReader{paths: [2]string{l.TaskPath(key, olderTranscriptFile), l.TranscriptPath(key)}}
}

// Next returns the remarks that were added since the last call. It does not block.
func (t *TranscriptReader) Next() (remarks []Remark) {
	var halves []*os.File
	for _, path := range slices.Backward(t.paths[:]) { // Open the newer half first, so that a rename cannot hide it.
		if f, err := os.Open(path); err == nil {
			defer f.Close()
			halves = slices.Insert(halves, 0, f)
		}
	}
	isLast := func(f *os.File) bool {
		info, _ := f.Stat()
		return os.SameFile(info, t.last)
	}
	for _, f := range halves[max(0, slices.IndexFunc(halves, isLast)):] {
		if !isLast(f) {
			t.last, _ = f.Stat()
			t.offset = 0
		}
		data, _ := io.ReadAll(io.NewSectionReader(f, t.offset, 2*maxTranscript))
		data = data[:bytes.LastIndexByte(data, '\n')+1] // The last line may not be whole yet.
		t.offset += int64(len(data))
		for line := range bytes.Lines(data) {
			if r := new(Remark); json.Unmarshal(line, r) == nil {
				remarks = append(remarks, *r)
			}
		}
	}
	return remarks
}
