"""From pixels to answers: units, kinematics and planes."""
