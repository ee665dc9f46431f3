"""Track live. Click to add a point, drag one to correct it, right-click one to remove it.

python examples/webcam.py          the first camera
python examples/webcam.py 1        another camera, or a video file

Close the window, or press q, to stop.
"""

import sys

import cv2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backend_bases import MouseButton

import cyctrack

REACH = 12
"""Screen pixels within which a click is on a point."""


class LiveView:
    """A window on a `Tracker`. It is matplotlib's, as cyctrack's OpenCV comes without windows."""

    def __init__(self, frame):
        self.tracker = cyctrack.Tracker(preset="fast")
        self.places, self.held = {}, None
        self.figure, self.axes = plt.subplots(num="cyctrack", layout="tight")
        self.picture = self.axes.imshow(frame, extent=(0, frame.shape[1], frame.shape[0], 0))
        self.dots = self.axes.scatter([], [], edgecolors="lime")
        self.axes.set_axis_off()
        self.figure.canvas.mpl_connect("button_press_event", self.press)
        self.figure.canvas.mpl_connect("button_release_event", self.release)
        self.show(frame)

    def show(self, frame):
        xy, visible, _ = self.tracker.update(frame)
        self.places = dict(zip(self.tracker.ids, xy, strict=True))
        self.picture.set_data(frame)
        self.dots.set(offsets=xy, facecolor=["lime" if seen else "none" for seen in visible])

    def press(self, click):
        self.held = None
        for point, xy in self.places.items():
            if np.hypot(*(self.axes.transData.transform(xy) - (click.x, click.y))) < REACH:
                self.held = point

    def release(self, click):
        if click.inaxes is None:
            return
        xy = click.xdata, click.ydata
        if click.button == MouseButton.RIGHT:
            if self.held is not None:
                self.tracker.remove(self.held)
                self.places.pop(self.held)
        elif self.held is None:
            self.tracker.add([xy])
        else:
            self.tracker.correct(self.held, xy)
        self.held = None


def frames(source):
    camera = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    try:
        while (frame := camera.read()[1]) is not None:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)  # OpenCV's order is not cyctrack's
    finally:
        camera.release()


def main(source="0"):
    stream = frames(source)
    if (first := next(stream, None)) is None:
        sys.exit(f"cannot read the camera or file {source}")
    view = LiveView(first)
    for frame in stream:
        view.show(frame)
        plt.pause(0.001)  # draws, and takes the clicks
        if not plt.fignum_exists(view.figure.number):
            break


if __name__ == "__main__":
    main(*sys.argv[1:2])
