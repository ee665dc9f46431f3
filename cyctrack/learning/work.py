"""What each kind of step costs, in rough milliseconds of one core, so that progress is even."""

TRACK, FIT, LOOK, READ = 20, 22, 12, 4
"""Tracking a frame one way, a step of fitting, detecting in a frame, and only reading one."""
