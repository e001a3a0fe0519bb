"""Speed, accuracy and memory beside other libraries. docs/benchmarks.md describes the method."""
