"""Predict a launch's time on a GPU that need not be here.

`model` is the place to start: each resource has a demand and a rate, and the slowest sets the time.
"""
