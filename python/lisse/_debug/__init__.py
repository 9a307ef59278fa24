"""Profiles, reports and run-time checks."""
