"""Real servers, repos and clients for the tests and the benchmarks."""
