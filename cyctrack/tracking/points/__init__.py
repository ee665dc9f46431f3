"""Following points from one frame to the next, a stage to a file. Start at `follower.py`."""
