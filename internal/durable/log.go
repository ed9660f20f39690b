package durable

import (
	"io"
	"os"
)

// MaxLog is the size in bytes at which [TrimLog] starts a log afresh.
const MaxLog = 10 << 20

// OlderLog returns the path of the file to which [TrimLog] moves the log at path.
func OlderLog(path string) string { return path + ".1" }

// TrimLog moves a log that has passed [MaxLog] to its [OlderLog]. The file is copied
// and emptied, not renamed, since a service manager holds it open for appending.
// A line that another process writes between those two steps is lost.
func TrimLog(path string) {
	if info, err := os.Stat(path); err != nil || info.Size() <= MaxLog {
		return
	}
	lock, err := TryLock(path)
	if err != nil { // another writer is trimming it
		return
	}
	defer lock.Unlock()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if size, _ := f.Seek(0, io.SeekEnd); size > MaxLog {
		_ = FS{}.WriteFrom(OlderLog(path), io.NewSectionReader(f, size-MaxLog, MaxLog), 0o600) // truncate even if this fails, as on a full disk
		_ = f.Truncate(0)
	}
}

// A BoundedLog is a writer that calls [TrimLog] on Path after each write.
type BoundedLog struct {
	io.Writer
	Path string
}

func (l BoundedLog) Write(line []byte) (int, error) {
	defer TrimLog(l.Path)
	return l.Writer.Write(line)
}
