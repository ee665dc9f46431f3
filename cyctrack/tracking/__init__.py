"""Following points, pixels and masks through frames."""
