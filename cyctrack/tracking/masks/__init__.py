"""Carrying label masks through a video."""
