"""A made-up hospital export with known answers, for the tutorial, the tests and the benchmarks."""
