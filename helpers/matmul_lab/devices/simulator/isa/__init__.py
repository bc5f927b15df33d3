"""What each instruction does. A function that is marked with `implements` makes a step of one.

Importing a module makes its instructions known, and `loader` imports them all.
"""
