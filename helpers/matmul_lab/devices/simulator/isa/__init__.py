"""What each instruction does. `implements` gives a function that makes steps its row of the table.

Importing a module makes its instructions known, and `loader` imports them all.
"""
