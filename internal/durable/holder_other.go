//go:build !linux

package durable

// holder returns 0, since only Linux tells who has a lock of flock's kind.
func holder(string) int { return 0 }
