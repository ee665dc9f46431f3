import struct
from io import BytesIO
from pathlib import Path

import av
import cv2
import numpy as np
import OpenEXR
import pytest
import tifffile
from footage import sliding, write_video
from PIL import Image

from cyctrack import DamagedVideoError, InputError
from cyctrack.io.video.names import in_natural_order
from cyctrack.io.video.opening import open_video

GREY = sliding(12)[..., 1]


def pixels_of(frames):
    return np.stack([frame.rgb() for frame in frames])


def grey_of(source):
    return pixels_of(open_video(source).frames())[..., 0]


def dim_stack(length=5):
    return sliding(length)[..., 1].astype(np.uint16) * 2 + 1000


def write_pagewise(path, stack):
    with tifffile.TiffWriter(path) as writer:
        for page in stack:
            writer.write(page)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("v.tif", tifffile.imwrite),
        ("v.TIFF", lambda path, stack: tifffile.imwrite(path, stack, compression="lzw")),
        (
            "v.tif",
            lambda path, stack: tifffile.imwrite(
                path, stack, imagej=True, metadata={"axes": "TYX"}
            ),
        ),
        ("v.tif", lambda path, stack: tifffile.imwrite(path, stack, imagej=True, truncate=True)),
        ("v.tif", lambda path, stack: tifffile.imwrite(path, stack.astype("f") / 9e4)),
        ("v.tif", write_pagewise),
        ("v.mkv", lambda path, stack: write_video(path, stack, "ffv1", "gray16le")),
    ],
)
def test_deep_stacks_have_every_page_and_their_contrast(name, write):
    write(name, dim_stack())
    found = pixels_of(open_video(name).frames())
    assert found.shape == (5, 64, 96, 3)
    assert np.ptp(found) == 255
    assert np.corrcoef(found[..., 0].ravel(), dim_stack().ravel())[0, 1] > 0.99


def test_hyperstack_channels_are_colours_and_depth_is_refused():
    channels = sliding(4).transpose(0, 3, 1, 2)
    tifffile.imwrite("c.tif", channels, imagej=True, metadata={"axes": "TCYX", "finterval": 2.5})
    assert np.array_equal(pixels_of(open_video("c.tif").frames()), sliding(4))
    assert open_video("c.tif").frame(2).time == 5
    tifffile.imwrite("z.tif", channels, imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(InputError, match="axes TZYX"):
        open_video("z.tif")


def test_image_folders_are_read_in_natural_order():
    Path("shots").mkdir()
    Path("shots/._frame1.png").write_bytes(b"left by macOS")
    for index, pixels in enumerate(sliding(12)):
        Image.fromarray(pixels).convert("RGBA").save(f"shots/frame{index}.png")
    assert np.array_equal(pixels_of(open_video("shots").frames()), sliding(12))
    Image.new("RGB", (5, 5)).save("shots/frame7.png")
    with pytest.raises(DamagedVideoError, match=r"frame 7 \(frame7.png is 5x5"):
        list(open_video("shots").frames())


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"metadata": None}, {"bigtiff": True}]
)
def test_a_stack_written_in_blocks_is_one_video(options):
    for block in np.split(GREY, [5, 6]):
        tifffile.imwrite("v.tf8", block, append=True, **options)
    tifffile.imwrite("v.tf8", GREY[0, ::4, ::4], append=True, **options)  # a thumbnail
    assert np.array_equal(grey_of("v.tf8"), GREY)


@pytest.mark.parametrize("metadata", [{}, None])
def test_a_page_of_another_size_is_not_passed_over(metadata):
    for block in (GREY[:5], GREY[5, :32], GREY[6:]):
        tifffile.imwrite("v.tif", block, append=True, metadata=metadata)
    with pytest.raises(DamagedVideoError, match=r"frame 5 \(it is 96x32"):
        grey_of("v.tif")


@pytest.mark.parametrize(
    "index", [np.s_[:, None], np.s_[None], np.s_[..., None], np.s_[None, :, None]]
)
def test_axes_of_length_one_mean_nothing(index):
    tifffile.imwrite("v.tif", GREY[index], photometric="minisblack")
    assert np.array_equal(grey_of("v.tif"), GREY)


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "zlib"}, {"metadata": None}, {"imagej": True}, {"ome": True}, None],
)
def test_a_cut_stack_says_where_it_ends(options):
    tifffile.imwrite("v.tif", GREY, **options) if options is not None else write_pagewise(
        "v.tif", GREY
    )
    data = Path("v.tif").read_bytes()
    Path("cut.tif").write_bytes(data[: len(data) * 6 // 10])
    video, seen = open_video("cut.tif"), []
    with pytest.raises(DamagedVideoError) as raised:
        seen.extend(frame.rgb()[..., 0] for frame in video.frames())
    described = options not in ({"metadata": None}, {"ome": True})  # else the cut took the list
    assert (6 if described else 1) <= raised.value.frame == len(seen) == video.count() < 8
    assert np.array_equal(seen, GREY[: len(seen)])


@pytest.mark.parametrize(
    ("kind", "said", "last"),
    [
        ("imagej", {"finterval": 20, "tunit": "ms"}, 0.22),
        ("imagej", {"finterval": 2, "tunit": "minutes"}, 1320),
        ("imagej", {"finterval": 2, "tunit": "frame"}, np.nan),
        ("ome", {"TimeIncrement": 5, "TimeIncrementUnit": "ms"}, 0.055),
        ("ome", {"Plane": {"DeltaT": [3 + t**2 for t in range(12)]}}, 121),
    ],
)
def test_stacks_have_their_times(kind, said, last):
    tifffile.imwrite("v.tif", GREY, metadata={"axes": "TYX", **said}, **{kind: True})
    video = open_video("v.tif")
    assert video.times()[-1] == video.frame(11).time == pytest.approx(last) or np.isnan(last)
    assert video.timed != np.isnan(last)


def test_an_ome_file_gives_its_own_position():
    images = "".join(
        f'<Image ID="Image:{p}"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="96" SizeY="64" '
        f'SizeC="2" SizeZ="1" SizeT="3"><TiffData PlaneCount="6"><UUID FileName="{p}.ome.tif">'
        f"urn:uuid:{p}</UUID></TiffData></Pixels></Image>"
        for p in range(2)
    )
    for p, planes in enumerate(np.split(GREY, 2)):
        text = f'<?xml version="1.0"?><OME xmlns="urn:ome" UUID="urn:uuid:{p}">{images}</OME>'
        tifffile.imwrite(f"{p}.ome.tif", planes, description=text, metadata=None, ome=False)
    assert np.array_equal(grey_of("1.ome.tif"), GREY[6::2])
    with tifffile.TiffWriter("both.ome.tif") as writer:
        for planes in np.split(GREY, 2):
            writer.write(planes, metadata={"axes": "TYX"})
    with pytest.raises(InputError, match="2 OME positions"):
        open_video("both.ome.tif")


def test_a_metamorph_stack_has_its_planes_and_times():
    planes = [[0, 1, 2460000, 1000 + 250 * t, 2460000, 0] for t in range(12)]
    tags = [(33628, "I", 2, (999, 0), False), (33629, "I", 72, np.ravel(planes).tolist(), False)]
    tifffile.imwrite("v.stk", GREY[0], extratags=tags, metadata=None)
    data = (
        Path("v.stk")
        .read_bytes()
        .replace(struct.pack("<HHI", 33629, 4, 72), struct.pack("<HHI", 33629, 5, 12))
    )
    data = data.replace(struct.pack("<HHI", 33628, 4, 2), struct.pack("<HHI", 33628, 4, 1))
    Path("v.stk").write_bytes(data + GREY[1:].tobytes())
    assert np.array_equal(grey_of("v.stk"), GREY)
    assert open_video("v.stk").times() == pytest.approx(np.arange(12) / 4)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("CMYK", "jpg"), ("CMYK", "tif"), ("P", "tif"), ("P", "png"), ("YCbCr", "tif")],
)
def test_other_colour_modes_look_the_same(mode, suffix):
    Path("shots").mkdir()
    image = Image.fromarray(sliding()[0])
    image = image.quantize() if mode == "P" else image.convert(mode)
    image.save(f"shots/0.{suffix}", **({"quality": 98} if suffix == "jpg" else {}))
    assert np.abs(open_video("shots").frame(0).rgb().astype(int) - sliding()[0]).mean() < 4


@pytest.mark.parametrize("suffix", ["png", "ppm"])
def test_deep_colour_images_keep_their_contrast(suffix):
    Path("shots").mkdir()
    cv2.imwrite(f"shots/0.{suffix}", sliding()[0, ..., ::-1].astype(np.uint16) // 2 + 100)
    found = open_video("shots").frame(0).rgb()
    assert np.corrcoef(found.ravel(), sliding()[0].ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("names", "first"),
    [
        ("t0.05 t0.1 t0.15 t0.2 t1 t1.5 t10", None),
        ("x0.50_t0.25_a x0.50_t0.5_a x0.50_t1_a", None),
        ("cam1.8 cam1.9 cam1.10 cam1.11", 8),
        ("shot.9 shot.10 shot.11", 9),
        ("shot.9 shot.10 shot.100", None),
        ("sh010_v2.1001 sh010_v2.1002", 1001),
        ("f1e5 f1e10 f2e1", None),
        ("t0,05 t0,1 t0,15 t0,2", None),
        ("0.0 5e-05 0.0001 0.00015", None),
        ("Img-000010 Img-000002 Img-000001 Img000000 Img000001", None),
        ("f-9 f-10 f-11", 9),
        ("well3e-01 well3e-02 well3e-03", 1),
        ("f0 f5 f10", None),
        ("a B c", None),
    ],
)
def test_names_give_order_and_first_number(names, first):
    paths = [Path(f"{name}.png") for name in names.split()]
    assert in_natural_order(paths[::-1]) == paths
    for path in paths:
        Image.new("L", (4, 4)).save(path)
    assert open_video(".").first_number == first


SHOWN = sliding(4) // 4 * 3 + 20
LIGHT = (((SHOWN / 255 + 0.055) / 1.055) ** 2.4).astype(np.float32)


def write_plate(pictures, numbers=range(1001, 1005), channels=lambda rgb: {"RGB": rgb}, **header):
    Path("plate").mkdir()
    for number, picture in zip(numbers, pictures, strict=True):
        OpenEXR.File(dict(header), channels(picture.copy())).write(f"plate/shot.{number}.exr")
    return "plate"


def assert_shown(frames, expected):
    assert np.abs(pixels_of(frames).astype(int) - expected).max() <= 1


@pytest.mark.parametrize(("kind", "gain"), [("f2", 1), ("f4", 1), ("f2", 0.01), ("f4", 500)])
def test_linear_light_is_made_viewable(kind, gain):
    light = (LIGHT * gain).astype(kind)
    light[:, 0, :3, 0] = np.inf, np.nan, -1
    video = open_video(write_plate(light))
    found, shown = pixels_of(video.frames())[:, 1:], SHOWN[:, 1:]
    assert video.first_number == 1001
    assert np.corrcoef(found.ravel(), shown.ravel())[0, 1] > 0.99
    assert np.abs(found.astype(int) - shown).mean() < (1 if gain == 1 else 80)


def test_a_render_gives_its_finished_picture_without_overscan():
    def passes(rgb):
        layers = {"View.Albedo": 1 - rgb, "View.Combined": rgb}
        return {
            f"{layer}.{colour}": picture[..., place].copy()
            for layer, picture in layers.items()
            for place, colour in enumerate("RGB")
        }

    data, display = (
        tuple(np.array(box, "i")) for box in ([[-8, -4], [87, 59]], [[0, 0], [79, 55]])
    )
    plate = write_plate(LIGHT, channels=passes, dataWindow=data, displayWindow=display)
    assert_shown(open_video(plate).frames(), SHOWN[:, 4:-4, 8:-8])


@pytest.mark.parametrize("index", [0, 2])
def test_a_half_written_picture_is_named_and_the_rest_can_be_read(index):
    path = Path(write_plate(LIGHT), f"shot.{1001 + index}.exr")
    path.write_bytes(path.read_bytes()[:-2000])
    video = open_video("plate")
    with pytest.raises(DamagedVideoError, match=path.name) as raised:
        list(video.frames())
    assert (raised.value.frame, raised.value.resume) == (index, index + 1)
    assert_shown(video.frames(index + 1), SHOWN[index + 1 :])


def test_a_missing_frame_does_not_renumber_a_plate():
    video = open_video(write_plate(LIGHT, [1001, 1002, 1005, 1006]))
    with pytest.raises(DamagedVideoError, match=r"frame 2 \(number 1003 .* from frame 4"):
        list(video.frames())
    assert video.first_number == 1001
    assert_shown(video.frames(4), SHOWN[2:])


def test_a_plate_of_every_second_frame_is_whole():
    video = open_video(write_plate(LIGHT, [1001, 1003, 1005, 1007]))
    assert video.first_number is None
    assert_shown(video.frames(), SHOWN)


def test_dpx_plates_are_read():
    Path("plate").mkdir()
    with av.open("plate/shot.%04d.dpx", "w", options={"start_number": "1001"}) as file:
        stream = file.add_stream("dpx", 25, width=96, height=64, pix_fmt="gbrp10le")
        for picture in sliding(2):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture.copy(), "rgb24")))
        file.mux(stream.encode(None))
    video = open_video("plate")
    assert video.first_number == 1001
    assert np.corrcoef(pixels_of(video.frames()).ravel(), sliding(2).ravel())[0, 1] > 0.999


def test_stacks_are_known_by_content_and_arrays_are_read_from_files():
    tifffile.imwrite("scan.raw", GREY)
    np.save("v.npy", sliding(12))
    assert np.array_equal(grey_of("scan.raw"), GREY)
    assert np.array_equal(pixels_of(open_video("v.npy").frames()), sliding(12))


@pytest.mark.parametrize(("version", "kind"), [(3, 100), (5, 100), (5, 200), (3, 102)])
def test_norpix_sequences_have_their_frames_and_times(version, kind):
    frames = sliding(12) if kind == 200 else GREY
    size, body = frames[0].size, b""
    for t, frame in enumerate(frames):
        data = (frame[..., ::-1] if kind == 200 else frame).tobytes()
        if kind == 102:
            Image.fromarray(frame).save(file := BytesIO(), "jpeg", quality=98)
            data = struct.pack("<I", file.tell() + 4) + file.getvalue()
        body += data + struct.pack("<IHH8x", 1_700_000_000 + t // 4, t % 4 * 250, 0)
    bits = 24 if kind == 200 else 8
    fields = version, 1024, 96, 64, bits, 8, size, kind, 12, 0, size + 16, 30.0
    header = struct.pack("<I24x2i512x9Id", 0xFEED, *fields).ljust(
        8192 if version > 4 else 1024, b"\0"
    )
    Path("v.seq").write_bytes(header + body)
    video = open_video("v.seq")
    assert (
        np.abs(
            pixels_of(video.frames())[..., 0] - frames.reshape(12, 64, 96, -1)[..., 0].astype(int)
        ).mean()
        < 1
    )
    assert video.times() == pytest.approx(np.arange(12) / 4)
    Path("cut.seq").write_bytes(header + body[:-100])
    with pytest.raises(DamagedVideoError, match="frame 11"):
        grey_of("cut.seq")
