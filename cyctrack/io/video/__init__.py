"""Reading every kind of video, a numbered frame at a time."""
