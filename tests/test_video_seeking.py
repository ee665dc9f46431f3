import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
from footage import sliding, write_video

from cyctrack import InputError
from cyctrack.io.video import cursor, identity, reader, store
from cyctrack.io.video.opening import open_video

FRAMES = sliding(60, velocity=(1, 0))
OPEN_GOP = {"x264-params": "open-gop=1:keyint=8:bframes=3:b-adapt=0"}
X265 = {"x265-params": "log-level=0:keyint=10:min-keyint=10"}
KINDS = [
    ("v.mp4", "libx264", "yuv420p", {"g": "7", "bf": "3"}),
    ("edit-list.mp4", "libx264", "yuv420p", {"g": "7", "stamps": range(-120, 2280, 40)}),
    ("open-gop.mkv", "libx264", "yuv420p", OPEN_GOP),
    ("refresh.mp4", "libx264", "yuv420p", {"x264-params": "intra-refresh=1:keyint=10"}),
    ("interlaced.ts", "libx264", "yuv420p", {"x264-params": "interlaced=1:keyint=20"}),
    ("v.ts", "libx264", "yuv420p", {"g": "6"}),
    ("v.h264", "libx264", "yuv420p", OPEN_GOP),
    ("v.hevc", "libx265", "yuv420p", X265),
    ("v.mpg", "mpeg2video", "yuv420p", {"g": "6", "bf": "2"}),
    ("v.avi", "libx264", "yuv420p", {"g": "6", "bf": "2"}),
    ("null-frames.avi", "mjpeg", "yuvj420p", {"stamps": np.cumsum([1, 1, 3] * 20).tolist()}),
    ("ten bit.MKV", "libx264", "yuv420p10le", {"g": "300"}),
    ("v.gif", "gif", "rgb8", {}),
]


@pytest.fixture(autouse=True)
def _little_memory(monkeypatch):
    monkeypatch.setattr(store, "MEMORY_FRAMES", 5)


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one for each picture that a cursor decodes."""
    seen, pictures = [], cursor._Decoding._pictures
    monkeypatch.setattr(
        cursor._Decoding, "_pictures", lambda self: (seen.append(1) or f for f in pictures(self))
    )
    return seen


def plainly_decoded(path):
    with av.open(str(path)) as file:
        return [f.to_ndarray(format="rgb24", interpolation="BICUBIC") for f in file.decode(video=0)]


def assert_any_order_agrees(path):
    forward = list(open_video(path).frames())
    assert np.array_equal([frame.rgb() for frame in forward], plainly_decoded(path))
    video, last = open_video(path), len(forward) - 1
    for index in (last - 9, last - 10, 3, 24, 25, 23, last, 0, 15, 16):
        frame = video.frame(index)
        assert np.array_equal(frame.rgb(), forward[index].rgb())
        np.testing.assert_equal(frame.time, forward[index].time)
    backward = list(open_video(path).frames_backward(3, 999))
    assert [frame.index for frame in backward] == list(range(last, 2, -1))
    assert np.array_equal([f.rgb() for f in backward], [f.rgb() for f in forward[:2:-1]])
    assert open_video(path).count() == len(forward)
    np.testing.assert_equal(open_video(path).times(2, 999), [f.time for f in forward[2:]])
    with pytest.raises(InputError, match=f"it has {len(forward)} frames"):
        open_video(path).frame(len(forward) + 5)


@pytest.mark.parametrize(("name", "codec", "layout", "options"), KINDS)
def test_any_order_gives_the_frames_of_plain_decoding(name, codec, layout, options):
    path = write_video(name, FRAMES, codec, layout, **options)
    assert_any_order_agrees(path)
    assert len(open_video(path).excerpt(0.9, 6, (32, 32))) >= 2


def remux(source, target, change):
    with av.open(str(source)) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in change([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return target


@pytest.mark.parametrize("skipped", [3, 5])
def test_a_recording_may_begin_between_keyframes_or_in_an_open_group(skipped):
    source = write_video("v.ts", FRAMES, **OPEN_GOP)
    assert_any_order_agrees(remux(source, "late.ts", lambda packets: packets[skipped:]))


def test_timestamps_in_the_wrong_order_do_not_number_frames():
    def in_stored_order(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = 512 * number
        return packets

    source = write_video("v.mp4", FRAMES, **{"x264-params": "keyint=12:bframes=2:b-adapt=0"})
    path = remux(source, "wrong.mp4", in_stored_order)
    expected = plainly_decoded(path)
    for index in (13, 14, 15, 40):
        assert np.array_equal(open_video(path).frame(index).rgb(), expected[index])
    assert np.array_equal([frame.rgb() for frame in open_video(path).frames()], expected)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.ts"])
def test_counting_and_jumping_decode_next_to_nothing(name, decoded):
    video = open_video(write_video(name, FRAMES, g="10"))
    assert (video.count(), video.times()[-1]) == (60, pytest.approx(59 / 25))
    assert not decoded
    video.frame(55)
    assert 1 <= len(decoded) <= 10


@pytest.mark.parametrize(
    ("name", "codec", "layout", "options"),
    [KINDS[0], KINDS[6], KINDS[7], KINDS[-2], KINDS[-1]],
)
@pytest.mark.parametrize("piece", [60, 4])
def test_backward_takes_linear_time(name, codec, layout, options, piece, decoded):
    video = open_video(write_video(name, FRAMES, codec, layout, **options))
    video.count()
    decoded.clear()
    for stop in range(60, 0, -piece):
        assert len(list(video.frames_backward(stop - piece, stop))) == piece
    assert len(decoded) < (90 if piece == 60 else 200)


def test_short_runs_and_steps_in_one_long_group_take_linear_time(decoded, monkeypatch):
    monkeypatch.setattr(reader, "LONG_GROUP", 10)
    video = open_video(write_video("v.gif", FRAMES, "gif", "rgb8"))
    for start in [*range(0, 57, 3), *range(54, 0, -3)]:
        assert len(list(video.frames(start, start + 4))) == 4
    assert [video.frame(index).index for index in range(59, -1, -1)] == list(range(59, -1, -1))
    assert len(decoded) < 200


def test_return_trips_through_one_long_group_take_linear_time(decoded, monkeypatch):
    monkeypatch.setattr(reader, "LONG_GROUP", 10)
    video = open_video(write_video("v.gif", FRAMES, "gif", "rgb8"))
    for start in range(0, 60, 6):
        there, back = list(video.frames(start, start + 6)), video.frames_backward(start, start + 6)
        assert np.array_equal([f.rgb() for f in back], [f.rgb() for f in there[::-1]])
    assert len(decoded) < 120


def test_backward_needs_no_disk(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    assert_any_order_agrees(write_video("v.gif", FRAMES[:30], "gif", "rgb8"))


def test_threads_share_a_video():
    path = write_video("v.mp4", FRAMES, g="12")
    video, expected = open_video(path), plainly_decoded(path)
    order = np.random.default_rng(0).permutation(60).tolist()
    runs = [video.frames(), video.frames_backward(0, 60), map(video.frame, order)]
    runs.append(map(video.frame, order[::-1]))

    def agreeing(frames):
        return sum(np.array_equal(frame.rgb(), expected[frame.index]) for frame in frames)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(agreeing, runs)) == [60] * 4


@pytest.mark.parametrize("budget", [2**26, 2**16])
def test_identity_follows_content_and_not_names(budget, monkeypatch):
    monkeypatch.setattr(identity, "BUDGET", budget)
    other = np.concatenate([FRAMES[:30], FRAMES[:29:-1]])
    assert open_video(FRAMES).identity == open_video(FRAMES.copy()).identity
    assert open_video(FRAMES).identity != open_video(other).identity
    paths = [write_video(n, f, "rawvideo") for n, f in (("a.y4m", FRAMES), ("b.y4m", other))]
    assert len({Path(path).stat().st_size for path in paths}) == 1
    first, second, copy = (open_video(p).identity for p in (*paths, shutil.copy("a.y4m", "c.y4m")))
    assert first == copy != second
