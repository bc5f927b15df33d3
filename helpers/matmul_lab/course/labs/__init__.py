"""A teacher's own lab, for which students hand in plain `.cu` files. See docs/labs.md."""
