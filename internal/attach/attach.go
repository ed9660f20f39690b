// Package attach converts between files on disk and the attachments of a Handoff. [Read] makes attachments from
// files, and [Save] writes one to a folder.
package attach

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// Read returns the files at paths as attachments, each named by the last part of its path.
func Read(paths ...string) (files []handoff.Attachment, err error) {
	for _, path := range paths {
		a, err := read(path)
		if files = append(files, a); err == nil {
			err = handoff.CheckAttachments(files)
		}
		if err != nil {
			return nil, fmt.Errorf("attach %s: %w", handoff.ShowPath(path), err)
		}
	}
	return files, nil
}

func read(path string) (a handoff.Attachment, err error) {
	f, err := os.Open(path)
	if err != nil {
		return a, errors.Unwrap(err)
	}
	defer f.Close()
	switch info, err := f.Stat(); {
	case err != nil:
		return a, err
	case info.IsDir():
		return a, errors.New("it is a folder; attach its files, or an archive of it")
	default:
		return handoff.NewAttachment(filepath.Base(path), f, info.Size())
	}
}

// ReadFolder returns the files in dir as attachments. It fails if dir has anything but plain files.
func ReadFolder(dir string) ([]handoff.Attachment, error) {
	entries, _ := os.ReadDir(dir) // A folder that was removed has no files.
	var paths []string
	for _, entry := range entries {
		if paths = append(paths, filepath.Join(dir, entry.Name())); !entry.Type().IsRegular() {
			return nil, fmt.Errorf("%s is not a plain file; make an archive of a folder, and a copy of a link", handoff.ShowPath(entry.Name()))
		}
	}
	return Read(paths...)
}

// Save writes content to a file in dir, and returns the file's path. It creates dir if necessary. The file's name
// comes from [FileName]. Save never overwrites a file: it reuses one with the same content, and otherwise adds a
// number to the name. content is read more than once, and must write the same bytes each time.
func Save(dir, name string, content io.WriterTo) (path string, err error) {
	hash := sha256.New()
	if _, err := content.WriteTo(hash); err != nil {
		return "", fmt.Errorf("save %s: %w", handoff.ShowPath(name), err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	name = FileName(name)
	extension := filepath.Ext(name)
	for n, path := 2, filepath.Join(dir, name); ; n++ {
		if err := create(path, content); !errors.Is(err, fs.ErrExist) {
			return path, err
		}
		if bytes.Equal(hashOf(path), hash.Sum(nil)) {
			return path, nil
		}
		path = filepath.Join(dir, fmt.Sprintf("%s-%d%s", strings.TrimSuffix(name, extension), n, extension))
	}
}

func create(path string, content io.WriterTo) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = content.WriteTo(f)
	if err = cmp.Or(err, f.Close()); err != nil {
		os.Remove(path)
	}
	return err
}

// hashOf returns the hash of a plain file that could be an attachment, or nil.
func hashOf(path string) []byte {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	hash := sha256.New()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > handoff.MaxDocument {
		return nil
	}
	if _, err := io.Copy(hash, f); err != nil {
		return nil
	}
	return hash.Sum(nil)
}

// FileName returns a safe file name for an attachment. The sender chooses name, so FileName makes sure that it
// cannot lead to another folder, hide the file, or be mistaken for a command-line option.
func FileName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '/' || r == '\\' || r == unicode.ReplacementChar || !unicode.IsGraphic(r) {
			return '_'
		}
		return r
	}, name)
	if name == "" || name[0] == '.' || name[0] == '-' {
		name = "_" + name
	}
	const longest, keptEnd = 200, 20 // bytes; a file system allows 255
	if len(name) > longest {
		name = strings.ToValidUTF8(name[:longest-keptEnd]+name[len(name)-keptEnd:], "")
	}
	return name
}

// maxImage is the size of the largest image that is given to a model as an image. In
// base64 it is 5 MB, which is the limit of Anthropic's API.
const maxImage = 3_750_000

// Image returns the content and media type of the file at path, if it is an image that can be shown to a model.
// Otherwise it returns nil and "".
func Image(path string) (data []byte, mediaType string) {
	if info, err := os.Stat(path); err != nil || info.Size() > maxImage {
		return nil, ""
	}
	data, _ = os.ReadFile(path)
	for signature, mediaType := range map[string]string{"\x89PNG\r\n": "image/png", "\xff\xd8\xff": "image/jpeg", "GIF87a": "image/gif", "GIF89a": "image/gif"} {
		if bytes.HasPrefix(data, []byte(signature)) {
			return data, mediaType
		}
	}
	if len(data) > 12 && string(data[:4]) == "RIFF" && string(data[8:12]) == "WEBP" {
		return data, "image/webp"
	}
	return nil, ""
}
