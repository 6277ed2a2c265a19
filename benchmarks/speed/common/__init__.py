"""What the speed benchmarks share."""
