"""Lisse: a deep-learning framework built round one compiler."""
