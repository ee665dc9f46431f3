"""Video, point files, track files and pictures. Nothing here imports torch."""
