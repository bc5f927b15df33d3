"""What checks, traces and benchmarks find, as plain records."""
