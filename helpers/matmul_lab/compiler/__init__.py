"""Source to PTX or machine code, with the names and types that a launch needs."""
