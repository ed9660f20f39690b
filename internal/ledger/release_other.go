//go:build !linux

package ledger

func releaseCode() {}
