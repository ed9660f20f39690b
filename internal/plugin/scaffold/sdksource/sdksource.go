// Package sdksource carries the embedded source of package sdk from the module's
// root package to the scaffold, so that the root need export nothing.
package sdksource

import "io/fs"

// FS holds go.mod, go.sum, sdk and the packages that it imports. It is nil
// unless the program imports the root package.
var FS fs.FS
