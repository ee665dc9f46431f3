"""Marks, tracks and coordinates: plain values."""
