package strain_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// With many names, neither a command nor a daemon asks every holder who it is.
// The nearest name must win all the same.
func TestTheNearestNameWinsInACrowd(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	for i := range 12 {
		b.Up(fmt.Sprint("idle", i))
	}
	b.Up("outer")
	b.Up("w")
	b.Run("attach", "--name", "outer")
	const send, inner = "send w - Review --kind task", "up --name inner -- env -u XFER_NAME xfer-adapterd "
	for _, c := range [][2]string{
		{send, `"name":"outer","method":"callback"`},
		{inner + send, `"name":"inner","method":"descendant"`},
		{inner + send + " --from outer", `"reason":"denied"`},
		{send, `"name":"outer","method":"callback"`},
	} {
		b.Run(strings.Fields(c[0])...)
		expect.Contains(t, b.Run("inbox", "take", "--name", "w"), c[1])
	}
}
