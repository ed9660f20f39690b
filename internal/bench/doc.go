// Package bench measures the built binary beside baselines, interleaved in the
// same run. Each benchmark reports a ratio, and the two figures behind it:
//
//	go test ./internal/bench -bench . -benchtime 1x
//
// It needs Linux, node and redis-server. docs/internals/performance.md has the results.
package bench
