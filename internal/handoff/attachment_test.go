package handoff

import (
	"bytes"
	"strings"
	"testing"
)

func withFiles(t *testing.T, body string, files ...Attachment) string {
	t.Helper()
	block := strings.Join(AttachmentBlock(files), "")
	h := Handoff{ID: "a", Kind: Task, Document: body}
	h.Stamp(nil, &Terms{AttachedSize: len(block)})
	return h.Document + block
}

func FuzzAttachmentsArriveUnchanged(f *testing.F) {
	f.Add("shot.png", "text", []byte("\x89PNG\r\n\x00\xff"))
	f.Add("a\nb\"\xff", "\n<!-- xfer:files 1\n", make([]byte, 70_001))
	f.Add("", "", []byte{})
	f.Add("z", "-->\n", bytes.Repeat([]byte("\x00\x00\x00\x00-->\n\x01"), 3000))
	f.Fuzz(func(t *testing.T, name, body string, content []byte) {
		a, err := NewAttachment(name, bytes.NewReader(content), 0)
		if err != nil || len(name) > MaxName {
			t.Skip()
		}
		document := withFiles(t, body, a, a)
		files, err := ParseAttachments(Split("a", document).Attachments)
		if err != nil || len(files) != 2 || Body("a", document) != body {
			t.Fatalf("got %v and the body %q: %v", files, Body("a", document), err)
		}
		var got bytes.Buffer
		if _, err := files[1].WriteTo(&got); err != nil || files[1].Name != name || !bytes.Equal(got.Bytes(), content) {
			t.Fatalf("%v has %d bytes, want %d: %v", files[1], got.Len(), len(content), err)
		}
	})
}

func FuzzParseAttachments(f *testing.F) {
	for _, entry := range []string{"4 \"a\"\nz\n", "1 \"a\"\nzzzz\n", "9 \"a\"\n!z!\n", "-1 \"a\"\n\n", "99999999 \"a\"\n\n", "3 a\n~~~\n"} {
		f.Add(attachmentsOpen + entry + blockClose)
	}
	f.Fuzz(func(t *testing.T, block string) {
		files, err := ParseAttachments(block)
		if err == nil && CheckAttachments(files) != nil {
			t.Fatalf("%v is past a limit", files)
		}
		for _, a := range files {
			var got bytes.Buffer
			if _, err := a.WriteTo(&got); (err == nil && got.Len() != a.Size) || got.Len() > a.Size+64<<10 {
				t.Fatalf("%v has %d bytes: %v", a, got.Len(), err)
			}
		}
	})
}

func TestTextThatLooksLikeAttachmentsIsText(t *testing.T) {
	a, _ := NewAttachment("a", strings.NewReader("content"), 0)
	document := withFiles(t, "body", a)
	if got := Split("another", document); got.Attachments != "" || got.Text != document {
		t.Errorf("under another id, the parts are %+v", got)
	}
}
