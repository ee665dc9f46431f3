import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from footage import sliding, write_video
from PIL import Image

from cyctrack import InputError
from cyctrack.io.video.opening import find_videos, open_video
from cyctrack.io.video.source import resize


def pixels_of(frames):
    return np.stack([frame.rgb() for frame in frames])


def assert_looks_like(found, expected, tolerance=5):
    assert found.shape == expected.shape
    assert np.abs(found.astype(int) - expected).mean() < tolerance


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_every_display_matrix_is_applied(degrees, mirror):
    stored = sliding(3)

    def prepare(stream):
        stream.set_display_rotation(degrees, hflip=mirror)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    video = open_video(write_video("v.mp4", stored, prepare=prepare))
    upright = np.rot90(stored, degrees // 90, axes=(1, 2))[:, :, :: -1 if mirror else 1]
    assert video.size == upright.shape[2:0:-1]
    assert video.pixel_aspect == (Fraction(2, 3) if degrees % 180 else Fraction(3, 2))
    assert_looks_like(pixels_of(video.frames()), upright)
    frame = video.frame(0)
    assert np.corrcoef(frame.luma().ravel(), (upright[0] @ [0.3, 0.59, 0.11]).ravel())[0, 1] > 0.98
    assert frame.rgb((20, 10)).shape == (10, 20, 3)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.ts"])
def test_variable_rate_and_late_start_keep_real_times(name):
    stamps = [8000, 8040, 8200, 8210, 8700, 8740]
    video = open_video(write_video(name, sliding(6), stamps=stamps))
    assert [frame.time for frame in video.frames()] == pytest.approx(
        [0, 0.04, 0.2, 0.21, 0.7, 0.74]
    )


def test_an_edit_list_drops_the_frames_that_it_cuts():
    video = open_video(write_video("v.mp4", sliding(8), stamps=range(-120, 200, 40)))
    assert_looks_like(pixels_of(video.frames()), sliding(8)[3:])


def test_avi_with_reordered_frames_has_even_times():
    video = open_video(write_video("v.avi", sliding(12), bf="3"))
    assert [frame.time for frame in video.frames()] == pytest.approx(np.arange(12) / 25)


def test_times_are_never_invented():
    path = write_video("v.h264", sliding(4))
    for source in (path, sliding(4)):
        assert np.isnan([frame.time for frame in open_video(source).frames()]).all()
        assert [frame.time for frame in open_video(source, fps=50).frames()] == [
            0,
            0.02,
            0.04,
            0.06,
        ]


def test_odd_sizes_are_kept():
    frames = sliding(3, (61, 41))
    video = open_video(write_video("v.webm", frames, "libvpx-vp9", crf="4"))
    assert_looks_like(pixels_of(video.frames()), frames, 8)


def test_pq_hdr_shows_reference_white_as_bright():
    def tag(stream):
        stream.codec_context.color_trc = 16

    white = np.full((2, 32, 32, 3), round(0.58 * 255), np.uint8)  # 203 nits
    video = open_video(write_video("v.mkv", white, layout="yuv420p10le", prepare=tag))
    assert 200 < video.frame(0).rgb().mean() < 225


def test_cover_art_is_not_the_video():
    with av.open("v.mp4", "w") as file:
        cover, stream = file.add_stream("mjpeg", 25), file.add_stream("libx264", 25)
        cover.codec_context.width = cover.codec_context.height = 320
        cover.codec_context.pix_fmt = "yuvj420p"
        cover.disposition = av.stream.Disposition.attached_pic.value
        stream.codec_context.width, stream.codec_context.height = 96, 64
        for target, frames in ((cover, np.zeros((1, 320, 320, 3), np.uint8)), (stream, sliding(4))):
            for pixels in frames:
                file.mux(target.encode(av.VideoFrame.from_ndarray(pixels.copy(), "rgb24")))
            file.mux(target.encode(None))
    assert pixels_of(open_video("v.mp4").frames()).shape == (4, 64, 96, 3)


def test_a_title_that_is_not_utf8_does_no_harm():
    def name(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "cafe au lait"

    path = write_video("v.avi", sliding(4), prepare=name)
    assert path.read_bytes().count(b"cafe") == 2
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert pixels_of(open_video(path).frames()).shape == (4, 64, 96, 3)


@pytest.mark.parametrize("name", ["v.mp4", "v.tif", "v.npy", "notes.txt"])
def test_what_is_not_video_is_named(name):
    with pytest.raises(InputError, match="no such file"):
        open_video(name)
    for content in (b"", b"II*\0", b"II*\0\x08\0\0\0", b"\xed\xfe\0\0", b"not a video\n" * 500):
        Path(name).write_bytes(content)
        with pytest.raises(InputError, match=name):
            open_video(name)


def test_names_are_never_protocols():
    path = write_video("10:30 take%d.mp4", sliding(2))
    assert len(list(open_video(path).frames())) == 2


def test_frames_past_8k_are_refused():
    with pytest.raises(InputError, match="8K"):
        open_video(np.broadcast_to(np.uint8(0), (1, 5000, 9000, 3)))


def test_a_tree_is_searched_for_every_kind_of_video():
    for folder in ("tree/a/frames", "tree/.trash", "tree/b"):
        Path(folder).mkdir(parents=True)
    for name in (
        "a/X.MOV",
        "a/thumb.jpg",
        "a/thumb2.jpg",
        "a/frames/1.png",
        "a/frames/2.png",
        ".trash/y.mp4",
    ):
        Path("tree", name).touch()
    tifffile.imwrite("tree/b/stack.tif", sliding(5)[..., 0])
    Path("tree/b/loop").symlink_to("..")
    assert find_videos(Path("tree")) == [
        Path("tree", name) for name in ("a/X.MOV", "a/frames", "b/stack.tif")
    ]


@pytest.mark.parametrize("size", [(30, 20), (96, 40), (150, 101), (1, 1)])
def test_scaling_matches_pillow_on_a_read_only_mirrored_frame(size):
    frame = sliding()[0, :, ::-1]
    expected = np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BICUBIC))
    assert np.abs(resize(frame, size).astype(int) - expected).max() <= 2


@pytest.mark.parametrize("fps", [1e-320, 1e-9, 1e300])
def test_an_absurd_rate_is_refused(fps):
    with pytest.raises(InputError, match="fps must be from"):
        open_video(sliding(2), fps)


@pytest.mark.parametrize(
    ("codec", "layout", "options"),
    [("ffv1", "gray16le", {"g": "1"}), ("ffv1", "gray16le", {"g": "99"}), ("ffv1", "gbrp16le", {})],
)
def test_deep_video_that_starts_dark_keeps_its_contrast(codec, layout, options):
    frames = sliding(24)[..., 1].astype(np.uint16) * 12 + 100
    frames[:3] = np.random.default_rng(0).integers(95, 105, frames[:3].shape)
    found = open_video(write_video("v.mkv", frames, codec, layout, **options)).frame(10).rgb()
    assert np.ptp(found) > 128
    assert np.corrcoef(found[..., 1].ravel(), frames[10].ravel())[0, 1] > 0.999


def test_ycgco_has_its_colours():
    red, green, blue = np.moveaxis(sliding()[0].astype(float), -1, 0)
    planes = [
        green / 2 + (red + blue) / 4,
        green / 2 - (red + blue) / 4 + 128,
        (red - blue) / 2 + 128,
    ]
    with av.open("v.mkv", "w") as file:
        stream = file.add_stream("libx264", 25, {"qp": "0"}, width=96, height=64, pix_fmt="yuv444p")
        frame = av.VideoFrame.from_ndarray(np.round(planes).astype(np.uint8), "yuv444p")
        for target in (stream.codec_context, frame):
            target.colorspace, target.color_range = 8, 2
        file.mux([*stream.encode(frame), *stream.encode(None)])
    assert_looks_like(open_video("v.mkv").frame(0).rgb(), sliding()[0], 1)


def test_a_decimated_cine_has_each_frames_own_time():
    frames, setup = sliding(5)[..., 1], bytearray(5692)
    struct.pack_into("<2sH", setup, 140, b"ST", len(setup))
    struct.pack_into("<I", setup, 768, 1000)
    times = np.array([0.99, 1, 1.01, 1.03, 1.04])
    stamps = (times * 2**32).astype("<u8") + np.uint64(1_700_000_000 << 32)
    blocks = (
        struct.pack("<IHH4x", 12, 1003, 1) + struct.pack("<IHH", 48, 1002, 0) + stamps.tobytes()
    )
    table, each = 84 + len(setup) + len(blocks), 8 + frames[0].size
    Path("v.cine").write_bytes(
        struct.pack("<2s3H7I8x", b"CI", 44, 0, 1, 0, 50, 0, 5, 44, 84, table)
        + struct.pack("<3I2H24x", 40, 96, 64, 1, 8)
        + setup
        + blocks
        + (table + 40 + each * np.arange(5, dtype="<i8")).tobytes()
        + b"".join(struct.pack("<2I", 8, frame.size) + frame[::-1].tobytes() for frame in frames)
    )
    video = open_video("v.cine")
    assert video.times() == pytest.approx(times - 0.99, abs=1e-8)
    assert np.array_equal(video.frame(3).luma(), frames[3])
