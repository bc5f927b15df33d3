"""What nbgrader needs in order to mark this course. Nothing else here imports nbgrader."""
