"""Measure the rates of a GPU's parts."""
