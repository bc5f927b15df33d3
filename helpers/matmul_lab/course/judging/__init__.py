"""Run a submission in one confined process, and its tests in another that it cannot touch.

The student's process never sees a hidden test or any data. It offers values, the text of kernels
and lists of launches, as JSON. The judge compiles, runs and checks them for itself.
"""
