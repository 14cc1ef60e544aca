"""Benchmarks, and the judges that they share with the end-to-end tests."""
