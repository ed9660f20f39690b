// Package scaffold generates a new plugin for "xfer plugin new": a Go module that builds and passes its
// test without any edits. The entry point is [Write].
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "github.com/xferadapterd/xfer-adapterd" // sets sdksource.FS
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/scaffold/sdksource"
)

const (
	sdkModule = "github.com/xferadapterd/xfer-adapterd"
	// sdkDir is where the new plugin gets its copy of the SDK. It needs a copy because the SDK's module
	// is not published.
	sdkDir = "third_party/xfer-adapterd"
)

//go:embed template
var templates embed.FS

// Write writes a new plugin into dir, creating dir if necessary, and returns the paths that it created
// there. If any of those paths already exists, it writes nothing and returns an error.
func Write(dir string) ([]string, error) {
	name, err := nameFor(dir)
	if err != nil {
		return nil, err
	}
	files, err := render(name)
	if err != nil {
		return nil, err
	}
	var written []string
	for _, entry := range []string{"main.go", "main_test.go", "adapterd.toml", "go.mod", "go.sum", sdkDir} {
		path := filepath.Join(dir, entry)
		if _, err := os.Lstat(path); err == nil {
			return nil, fmt.Errorf("%s already exists, so nothing was written; choose a new directory", path)
		}
		written = append(written, path)
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := create(filepath.Join(dir, file), files[file]); err != nil {
			return nil, err
		}
	}
	return written, nil
}

// nameFor derives a name from dir for the handler, the program and the module (under example.com). It
// keeps only the characters that are valid in a module path, in a bare TOML key and on a command line.
func nameFor(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	words := strings.FieldsFunc(strings.ToLower(filepath.Base(abs)), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_'
	})
	return cmp.Or(strings.Join(words, "-"), "plugin"), err
}

// render returns the content of each file, by its path in the new directory.
func render(name string) (map[string][]byte, error) {
	files := make(map[string][]byte)
	err := fs.WalkDir(sdksource.FS, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, "_test.go") {
			files[sdkDir+"/"+path], err = fs.ReadFile(sdksource.FS, path)
		}
		return err
	})
	for _, file := range []string{"main.go", "main_test.go", "adapterd.toml"} {
		text, readErr := templates.ReadFile("template/" + file + ".txt")
		files[file] = bytes.ReplaceAll(text, []byte("{{name}}"), []byte(name))
		err = errors.Join(err, readErr)
	}
	goLine, requirements := sdkRequirements(string(files[sdkDir+"/go.mod"]))
	files[sdkDir+"/go.mod"] = fmt.Appendf(nil, "module %s\n\n%s\nrequire (\n%s)\n", sdkModule, goLine, requirements)
	files["go.mod"] = fmt.Appendf(nil, "module example.com/%s\n\n%s\nrequire %s v0.0.0\n\nrequire (\n%s)\n\nreplace %[3]s => ./%[5]s\n",
		name, goLine, sdkModule, requirements, sdkDir)
	files["go.sum"] = files[sdkDir+"/go.sum"]
	return files, err
}

// sdkRequirements extracts two things from the daemon's go.mod: the go line, and the requirements that
// sdk and sdktest need. A plugin then does not inherit the daemon's other dependencies.
func sdkRequirements(goMod string) (goLine, requirements string) {
	needed := []string{
		"github.com/fatih/color", "github.com/golang/protobuf", "github.com/hashicorp/go-hclog",
		"github.com/hashicorp/go-plugin", "github.com/hashicorp/yamux", "github.com/mattn/go-colorable",
		"github.com/mattn/go-isatty", "github.com/oklog/run", "golang.org/x/net", "golang.org/x/sys",
		"golang.org/x/text", "google.golang.org/genproto/googleapis/rpc", "google.golang.org/grpc",
		"google.golang.org/protobuf",
	}
	for line := range strings.Lines(goMod) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "go":
			goLine = line
		case words[0] == "github.com/hashicorp/go-hclog": // The plugin imports it.
			requirements += line
		case slices.Contains(needed, words[0]):
			requirements += fmt.Sprintf("\t%s %s // indirect\n", words[0], words[1])
		}
	}
	return goLine, requirements
}

func create(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
