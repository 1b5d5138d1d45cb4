"""Timing and accuracy scripts. Run one with: ./dev run python -m benchmarks.NAME"""
