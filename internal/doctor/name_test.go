package doctor

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestMesh(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	}))
	defer engine.Close()
	dir := t.TempDir()
	for _, c := range []struct {
		state, engine string
		level         Level
		detail        string
	}{
		{"the engine hung up", engine.URL, Fault, "is off the Mesh: the engine hung up"},
		{wire.MeshConnected, engine.URL, Fault, "cannot be reached"},
		{wire.MeshConnected, "", OK, "says that it is connected"},
	} {
		x := exam{Patient: Patient{Dir: registry.Dir(dir), Mesh: mesh.Source{File: dir + "/none.json", Engine: c.engine}}}
		x.mesh(t.Context(), view.Status{Name: "w", Mesh: c.state})
		if len(x.findings) != 1 {
			t.Fatalf("%s: got %+v, want one finding", c.detail, x.findings)
		}
		if f := x.findings[0]; f.Level != c.level || !strings.Contains(f.Detail, c.detail) || (f.Fix == "") != (c.level == OK) {
			t.Errorf("got %+v, want %s: %s", f, c.level, c.detail)
		}
	}
}
