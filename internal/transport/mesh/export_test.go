package mesh

import (
	"context"

	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// SetPageSize lets a test page through a listing of a few rows.
func (c *Client) SetPageSize(rows int) { c.pageSize = rows }

// Runner returns the key of the process that answers for name.
func (c *Client) Runner(ctx context.Context, name string) (string, error) {
	s, err := c.open(ctx)
	if err != nil {
		return "", err
	}
	_, runner, err := s.describe(ctx, name)
	return runner, err
}

// Send lets a test send a Message that no Handoff would become.
func (c *Client) Send(ctx context.Context, m Message, preflight bool) (transport.Receipt, error) {
	return c.send(ctx, m, preflight)
}
