// Package inbox tests the real binary on Inboxes that are deleted, restored,
// locked, full, read-only, or shared with other writers and the last release.
package inbox
