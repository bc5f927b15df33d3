"""Exercises, and the care of the lessons."""
