"""The summary, and the frames on which it asks for a mark."""

import numpy as np

from cyctrack import TrackResult
from cyctrack.data.review import summarise


def tracked(confidence, mark=100, **more):
    confidence = np.array(confidence, "f")
    points, length = confidence.shape
    return TrackResult(
        tracks=np.full((points, length, 2), 50, "f"),
        visible=confidence > 0.5,
        confidence=confidence,
        ids=np.array(list("abc"[:points])),
        queries=np.tile(np.float32([mark, 50, 50]), (points, 1)),
        frames=np.arange(length) + 100,
        times=np.arange(length) / 25,
        size=(100, 100),
        **more,
    )


def test_the_summary_names_each_points_trouble_worst_first():
    confidence = np.ones((3, 20))
    confidence[0, 4:9], confidence[1, 12:] = 0.55, 0.1
    assert summarise(tracked(confidence))[:3] == [
        "Tracked 3 points over 20 frames; 1 without trouble. 78% of all positions are sure.",
        "  b: 60% sure; hidden or lost from frame 112 to 119",
        "  a: 75% sure; doubtful from frame 104 to 108",
    ]


def test_sure_tracks_need_no_mark():
    result = tracked(np.ones((2, 50)))
    assert result.frames_to_check() == []
    assert len(summarise(result)) == 1


def test_a_long_doubt_is_named_from_its_onset_and_marked_in_its_first_half():
    confidence = np.where(np.arange(1000) < 30, 1, 0.6)
    (frame, points, since), *_ = tracked([confidence, np.ones(1000)]).frames_to_check()
    assert (since, points) == (130, ["a"]) and 300 < frame < 600
    frame, _, since = tracked([confidence[::-1]], mark=1099).frames_to_check()[0]
    assert since == 1069 and 600 < frame < 900


def test_the_frame_that_mends_most_comes_first_and_no_spell_is_named_twice():
    confidence = np.ones((2, 400))
    confidence[0, 50:55], confidence[:, 300:340] = 0.6, 0.6
    first, second = tracked(confidence).frames_to_check(5)
    assert 400 <= first.frame < 440 and first.points == ["a", "b"]
    assert 150 <= second.frame < 155 and second.points == ["a"]


def test_no_mark_is_asked_for_where_a_point_is_outside_or_marked_hidden():
    confidence = np.ones((2, 100))
    confidence[:, 60:80] = 0
    result = tracked(confidence, hidden_marks=np.array([[0, 170]]))
    result.tracks[1, 60:80] = -5
    assert result.frames_to_check() == []
