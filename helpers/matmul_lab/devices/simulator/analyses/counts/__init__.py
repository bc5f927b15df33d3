"""Count a launch's memory traffic, its arithmetic and its instructions."""
