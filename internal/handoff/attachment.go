package handoff

import (
	"bufio"
	"encoding/ascii85"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The limits on the attachments of one Handoff. MaxAttached is their total size in bytes. Once they are encoded,
// about one MiB of MaxDocument is left for the text.
const (
	MaxAttachments = 100
	MaxAttached    = 12 << 20
)

// An Attachment is a file that travels with a Handoff. The sender chooses Name, so it must not be trusted.
type Attachment struct {
	Name string `json:"name"`
	Size int    `json:"size"`
	// encoded is the content in Ascii85. In Base64, 12 MiB of attachments would not fit in a document.
	encoded string
}

// ErrAttachedTooLarge is returned if the total size of the attachments exceeds [MaxAttached].
var ErrAttachedTooLarge = fmt.Errorf("the attachments are too large: the limit is %d MiB in all", MaxAttached>>20)

// NewAttachment reads an Attachment from r. size is the expected length of the content, in bytes. It returns
// [ErrAttachedTooLarge] if the expected or the real length exceeds [MaxAttached].
func NewAttachment(name string, r io.Reader, size int64) (Attachment, error) {
	if size > MaxAttached {
		return Attachment{}, ErrAttachedTooLarge
	}
	var text strings.Builder
	text.Grow(ascii85.MaxEncodedLen(int(size)))
	encoder := ascii85.NewEncoder(&text)
	read, err := io.Copy(encoder, io.LimitReader(r, MaxAttached+1))
	if encoder.Close(); read > MaxAttached {
		err = ErrAttachedTooLarge
	}
	return Attachment{Name: name, Size: int(read), encoded: text.String()}, err
}

// WriteTo decodes a's content and writes it to w. It returns an error if the content is damaged.
func (a Attachment) WriteTo(w io.Writer) (int64, error) {
	out, decoded, total := bufio.NewWriter(w), make([]byte, 32<<10), 0
	for rest := a.encoded; rest != "" && total <= a.Size; {
		// A character gives at most four bytes, so decoded has room for the whole piece.
		piece := rest[:min(len(rest), len(decoded)/8)]
		n, used, err := ascii85.Decode(decoded, []byte(piece), len(piece) == len(rest))
		if err != nil || used == 0 {
			return 0, errAttachments
		}
		_, _ = out.Write(decoded[:n]) // Flush reports the error.
		rest, total = rest[used:], total+n
	}
	if total != a.Size {
		return 0, errAttachments
	}
	return int64(total), out.Flush()
}

// String returns a's name and size on one line.
func (a Attachment) String() string { return fmt.Sprintf("%s (%d bytes)", ShowPath(a.Name), a.Size) }

// CheckAttachments returns an error if files exceed the limits for one Handoff: their number, their total
// size, or the length of a name.
func CheckAttachments(files []Attachment) error {
	total := 0
	for _, a := range files {
		if total += a.Size; len(a.Name) > MaxName {
			return fmt.Errorf("the name of an attachment is too long: the limit is %d bytes", MaxName)
		}
	}
	switch {
	case len(files) > MaxAttachments:
		return fmt.Errorf("there are too many attachments: the limit is %d", MaxAttachments)
	case total > MaxAttached:
		return ErrAttachedTooLarge
	}
	return nil
}

const attachmentsTag, attachmentsOpen = "\n<!-- xfer:files ", attachmentsTag + "1\n"

var errAttachments = errors.New("the attachments are damaged, or are from a later version of xfer-adapterd")

// AttachmentBlock encodes files as a block of a document. It returns the block in pieces, so that the caller copies
// the content only once, when it joins them.
func AttachmentBlock(files []Attachment) []string {
	if len(files) == 0 {
		return nil
	}
	pieces := []string{attachmentsOpen}
	for _, a := range files {
		pieces = append(pieces, fmt.Sprintf("%d %q\n", a.Size, a.Name), a.encoded, "\n")
	}
	return append(pieces, blockClose)
}

// ParseAttachments parses a block that [AttachmentBlock] encoded. It returns no files if block is empty.
func ParseAttachments(block string) (files []Attachment, _ error) {
	if block == "" {
		return nil, nil
	}
	rest, opened := strings.CutPrefix(block, attachmentsOpen)
	rest, closed := strings.CutSuffix(rest, blockClose)
	if !opened || !closed {
		return nil, errAttachments
	}
	for rest != "" && len(files) <= MaxAttachments {
		head, after, _ := strings.Cut(rest, "\n")
		encoded, after, ended := strings.Cut(after, "\n")
		digits, quoted, _ := strings.Cut(head, " ")
		size, sizeErr := strconv.ParseUint(digits, 10, 24)
		name, nameErr := strconv.Unquote(quoted)
		if sizeErr != nil || nameErr != nil || !ended {
			return nil, errAttachments
		}
		files, rest = append(files, Attachment{name, int(size), encoded}), after
	}
	if CheckAttachments(files) != nil {
		return nil, errAttachments
	}
	return files, nil
}
