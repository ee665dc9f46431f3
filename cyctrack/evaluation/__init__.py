"""Benchmarks: their data, their metrics, the baselines and the reports."""
