import runpy
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from footage import EXAMPLES, errors, sliding, write_video

from cyctrack import InputError, Tracker

VELOCITY = np.array([1.5, -0.75])
POINTS = np.array([[30.0, 30], [50, 40], [60, 25]])


def started(network, points=POINTS):
    tracker = Tracker(network, "fast")
    tracker.update(sliding()[0])
    assert tracker.add(points) == list(range(len(points)))
    tracker.update(sliding()[1])
    return tracker


def finish(tracker):
    return [tracker.update(frame) for frame in sliding()[2:5]][-1]


def test_a_removed_point_leaves_the_others_their_ids_and_tracks(network):
    whole, tracker = finish(started(network)), started(network)
    tracker.remove(1)
    assert tracker.add([[40, 20]]) == [3] and tracker.ids == [0, 2, 3]
    xy, visible, confidence = finish(tracker)
    assert xy[:2] == pytest.approx(whole.xy[[0, 2]], abs=1e-3)
    assert confidence[:2] == pytest.approx(whole.confidence[[0, 2]], abs=1e-3)
    assert errors(xy[2], np.add([40, 20], 3 * VELOCITY)) < 1 and visible.all()


def test_a_corrected_point_keeps_its_row_and_goes_on_from_there(network):
    tracker = started(network)
    tracker.correct(0, (45, 15))
    xy = finish(tracker).xy
    assert tracker.ids == [0, 1, 2]
    assert errors(xy, np.vstack([[45, 15], POINTS[1:] + VELOCITY]) + 3 * VELOCITY).max() < 1


def test_it_goes_on_with_no_points(network):
    tracker = started(network, POINTS[:1])
    tracker.remove(0)
    assert tracker.update(sliding()[2]).xy.shape == (0, 2) and tracker.ids == []
    assert tracker.add(POINTS[:1]) == [1]
    assert errors(tracker.update(sliding()[3]).xy, POINTS[:1] + VELOCITY) < 1


def test_a_refused_change_changes_nothing(network):
    with pytest.raises(InputError, match="give a frame"):
        Tracker(network).add(POINTS)
    tracker = started(network)
    for change, cause in [
        (lambda: tracker.remove(7), "no point has the id 7"),
        (lambda: tracker.correct(7, (5, 5)), "no point has the id 7"),
        (lambda: tracker.correct(0, (500, 5)), "outside"),
        (lambda: tracker.correct(0, (np.nan, 5)), "finite"),
        (lambda: tracker.add([[0, 5, 5]]), "without a frame"),
    ]:
        with pytest.raises(InputError, match=cause):
            change()
    assert errors(finish(tracker).xy, POINTS + 4 * VELOCITY).max() < 1


def test_the_webcam_example_adds_corrects_and_removes():
    matplotlib.use("agg")
    example = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "webcam.py")))
    first, *frames = example.frames(str(write_video("v.mp4", sliding()[:4])))
    assert abs(first.astype(int) - sliding()[0]).mean() < 8
    view = example.LiveView(first)

    def drag(start, end, button=1):
        for name, xy in (("button_press_event", start), ("button_release_event", end)):
            place = view.axes.transData.transform(xy)
            event = matplotlib.backend_bases.MouseEvent(name, view.figure.canvas, *place, button)
            view.figure.canvas.callbacks.process(name, event)

    for xy in POINTS[:2]:
        drag(xy, xy)
    view.show(frames[0])
    drag(view.places[0], view.places[0], 3)
    drag(view.places[1], POINTS[2])
    view.show(frames[1])
    assert list(view.places) == [1] and errors(view.places[1], POINTS[2] + VELOCITY) < 1
