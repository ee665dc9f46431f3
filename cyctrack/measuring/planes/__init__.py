"""Following a flat surface: points say roughly where it went, and the marked pixels say exactly."""
