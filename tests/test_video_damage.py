from pathlib import Path

import av
import numpy as np
import pytest
from footage import sliding, write_video
from PIL import Image

from cyctrack import DamagedVideoError, InputError
from cyctrack.io.video.opening import open_video

FRAMES = sliding(60, velocity=(1, 0))
RESUMABLE = [
    ("v.avi", "mjpeg", "yuvj420p", {}),
    ("v.mov", "mjpeg", "yuvj420p", {"muxer": {"movflags": "faststart"}}),
    ("v.avi", "mpeg4", "yuv420p", {}),
    ("v.webm", "libvpx", "yuv420p", {}),
    ("v.mkv", "libx264", "yuv420p", {}),
    ("v.ts", "libx264", "yuv420p", {}),
    ("v.m2ts", "mpeg2video", "yuv420p", {"bf": "2"}),
    ("v.flv", "libx264", "yuv420p", {}),
    ("v.mp4", "libx264", "yuv420p", {"muxer": {"movflags": "faststart"}}),
]
OTHERS = [
    ("v.avi", "libx264", "yuv420p", {}),
    ("v.mpg", "mpeg2video", "yuv420p", {}),
    ("v.mxf", "mpeg2video", "yuv420p", {}),
    ("v.ogv", "libvpx", "yuv420p", {}),
    ("v.nut", "mpeg4", "yuv420p", {}),
    ("v.wmv", "wmv2", "yuv420p", {}),
    ("v.gif", "gif", "rgb8", {}),
    ("v.mp4", "libx264", "yuv420p", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
]


def read_up_to_damage(path, whole):
    video, seen = open_video(path), []
    with pytest.raises(DamagedVideoError) as raised:
        seen.extend(frame.rgb() for frame in video.frames())
    assert 5 < raised.value.frame == len(seen) == video.count() < 50
    assert np.array_equal(seen, whole[: len(seen)])
    return raised.value


@pytest.mark.parametrize("kind", RESUMABLE + OTHERS, ids=lambda kind: f"{kind[0]}-{kind[1]}")
def test_overwritten_and_cut_files_say_where_they_broke(kind):
    name, codec, layout, options = kind
    path = write_video(name, FRAMES, codec, layout, g="6", b="400k", **options)
    whole, data = [frame.rgb() for frame in open_video(path).frames()], path.read_bytes()
    middle = len(data) // 2 + 1
    cut = Path(f"cut-{name}")
    cut.write_bytes(data[:middle])
    assert read_up_to_damage(cut, whole).resume is None
    holed = Path(f"holed-{name}")
    holed.write_bytes(data[:middle] + bytes(4096) + data[middle + 4096 :])
    error = read_up_to_damage(holed, whole)
    if kind in RESUMABLE:
        assert f"again from frame {error.resume}" in str(error)
        rest = list(open_video(holed).frames(error.resume))
        assert np.array_equal([frame.rgb() for frame in rest], whole[error.resume :])
        assert [f.time for f in rest] == pytest.approx(np.arange(error.resume, 60) / 25)


@pytest.mark.parametrize(
    ("name", "options"), [("v.gif", {}), ("v.gif", {"duration": 40}), ("v.png", {})]
)
def test_animations_saved_by_pillow_have_every_frame_or_say_where_they_end(name, options):
    first, *rest = images = [Image.fromarray(frame).quantize().convert("RGB") for frame in FRAMES]
    first.save(name, save_all=True, append_images=rest, **options)
    video = open_video(name)
    assert np.array_equal([f.rgb() for f in video.frames_backward(0, 99)], images[::-1])
    Path(f"cut-{name}").write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    read_up_to_damage(f"cut-{name}", images)


def test_a_cut_run_of_jpegs_says_where_it_ends():
    path = write_video("v.mjpeg", FRAMES, "mjpeg", "yuvj420p")
    whole, data = [frame.rgb() for frame in open_video(path).frames()], path.read_bytes()
    Path("cut.mjpeg").write_bytes(data[: data.index(b"\xff\xd9", len(data) // 2) - 50])
    read_up_to_damage("cut.mjpeg", whole)


def test_a_recording_that_lost_its_index_is_named():
    data = write_video("v.mp4", FRAMES[:9]).read_bytes()
    Path("cut.mp4").write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match="index is missing"):
        open_video("cut.mp4")


UNEVEN = np.cumsum(np.random.default_rng(0).choice([40, 40, 80, 2000], 60)).tolist()


@pytest.mark.parametrize("kind", [k for k in RESUMABLE + OTHERS if k[1] != "mpeg2video"])
def test_a_whole_file_with_gaps_in_time_is_not_damaged(kind):
    name, codec, layout, options = kind
    path = write_video(name, FRAMES, codec, layout, stamps=UNEVEN, g="6", **options)
    assert len(list(open_video(path).frames())) == 60


def test_frames_after_damage_are_not_guessed_at_an_uneven_rate():
    path = write_video("v.mkv", FRAMES, "mjpeg", "yuvj420p", stamps=UNEVEN)
    whole, data = [frame.rgb() for frame in open_video(path).frames()], bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4096] = bytes(4096)
    Path("holed.mkv").write_bytes(data)
    assert read_up_to_damage("holed.mkv", whole).resume is None
    with pytest.raises(DamagedVideoError):
        open_video("holed.mkv").frame(55)


def test_a_damaged_first_frame_does_not_renumber_the_rest():
    path = write_video("v.mp4", FRAMES, g="6")
    whole, data = [frame.rgb() for frame in open_video(path).frames()], bytearray(path.read_bytes())
    data[48:548] = bytes(500)
    Path("holed.mp4").write_bytes(data)
    with pytest.raises(DamagedVideoError, match="at frame 0"):
        open_video("holed.mp4").frame(0)
    assert np.array_equal(open_video("holed.mp4").frame(20).rgb(), whole[20])


def joined(*parts):
    data = b"".join(write_video("part.ts", part, g="6").read_bytes() for part in parts)
    Path("v.ts").write_bytes(data)
    return open_video("v.ts")


def test_transport_streams_joined_end_to_end_are_whole():
    video = joined(FRAMES[:45], FRAMES[45:])
    assert np.abs(video.frame(50).rgb().astype(int) - FRAMES[50]).mean() < 5
    assert video.times() == pytest.approx(np.arange(60) / 25)


def test_a_change_of_size_is_named():
    with pytest.raises(DamagedVideoError, match="changes size at frame 9, from 96x64 to 48x64"):
        list(joined(FRAMES[:9], FRAMES[9:20, :, :48]).frames())


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi", "v.ts", "v.flv", "v.nut", "v.mpg"])
def test_sound_between_the_frames_is_not_damage(name):
    with av.open(name, "w") as file:
        video = file.add_stream("libx264", 25, {"preset": "ultrafast"}, width=96, height=64)
        sound = file.add_stream("mp2" if name == "v.mpg" else "aac", 44100)
        for index, pixels in enumerate(FRAMES[:20]):
            frame = av.VideoFrame.from_ndarray(pixels.copy(), "rgb24")
            frame.pts = index + index // 5 * 3
            noise = np.random.default_rng(index).random((2, 2822), np.float32)
            samples = av.AudioFrame.from_ndarray(noise, "fltp", "stereo")
            samples.sample_rate, samples.pts = 44100, index * 2822
            file.mux([*video.encode(frame), *sound.encode(samples)])
        file.mux([*video.encode(None), *sound.encode(None)])
    assert len(list(open_video(name).frames())) == 20


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "ffconcat version 1.0\nfile list.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_is_not_followed(name, text):
    write_video("other.ts", FRAMES[:3])
    Path(name).write_text(text)
    with pytest.raises(InputError, match="playlist"):
        open_video(name)
