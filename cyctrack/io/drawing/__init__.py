"""Pictures of points and tracks."""
