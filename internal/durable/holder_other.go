//go:build !linux

package durable

// holder returns 0, because only Linux reveals which process holds an flock lock.
func holder(string) int { return 0 }
