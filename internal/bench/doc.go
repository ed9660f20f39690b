// Package bench benchmarks the built binary against baselines. The binary and its baseline take turns within the
// same run. Each benchmark reports both measurements and their ratio. To run the benchmarks:
//
//	go test ./internal/bench -bench . -benchtime 1x
//
// They need Linux, node and redis-server. docs/internals/performance.md has the results.
package bench
