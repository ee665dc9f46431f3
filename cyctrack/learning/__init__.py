"""Learning from marks: a detector for the user's own points, and the paths through its peaks."""
