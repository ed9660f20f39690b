package mcp

import (
	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/attach"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// maxImages is how many of a Handoff's attachments a result shows as images.
const maxImages = 4

// showAttachments saves e's attachments, adds the images among them to the call's result,
// and returns the words that tell the agent where the files are.
func (c call) showAttachments(e *store.Entry, fence string) string {
	files, _ := e.Attachments() // The page reports any damage.
	if len(files) == 0 {
		return ""
	}
	// A sender can choose any id, even one already in use, so each record gets its own folder.
	dir := c.mailbox.Ledger().TaskPath(ledger.KeyOf(&e.Record), "attachments-"+handoff.HashDocument(fmt.Sprint(e.To, " ", e.Seq))[:12])
	for _, a := range files {
		path, err := attach.Save(dir, a.Name, a)
		if err != nil {
			return "Its attachments could not be saved.\n" + fenced(fence, inert.Short(err.Error(), 300))
		}
		// An image cannot be fenced like text, so an image from an unverified sender is saved but not shown.
		_, verified := e.Sender.Proven()
		if data, mediaType := attach.Image(path); data != nil && verified && len(*c.images) < maxImages {
			*c.images = append(*c.images, &protocol.ImageContent{Data: data, MIMEType: mediaType})
		}
	}
	return fmt.Sprintf("Its attachments are saved in %s, for you to read.\n", dir)
}
