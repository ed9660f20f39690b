// Package sdksource passes the embedded source of package sdk from the module's root package to package
// scaffold. It exists so that the root package, which is public, does not have to export anything.
package sdksource

import "io/fs"

// FS holds go.mod, go.sum, sdk and the packages that it imports. It is nil
// unless the program imports the root package.
var FS fs.FS
