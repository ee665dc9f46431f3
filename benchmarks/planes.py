"""Corner errors of `plane` on rendered H.264, beside OpenCV's Lucas-Kanade with RANSAC.

python benchmarks/planes.py [SCENE...] [--height 1080] [--frames 200] [--keep FOLDER] [--photo FILE]
"""

import argparse
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np

import cyctrack
from cyctrack.io.video.opening import open_video
from cyctrack.measuring.geometry import transform

SCENES = {
    "sweep": "a board crosses the plane twice, covering a third of it",
    "covered": "the same, but already over two corners on the marked frame",
    "leaving": "sweep, with a pan that takes two corners out of the picture, and a zoom",
    "shaky": "sweep, with jolts, motion blur, changing exposure and a moving shadow",
    "hidden": "a board hides all of the plane for a while",
    "blank": "sweep, on a plain sheet",
    "checks": "sweep, on a checkerboard",
    "changing": "sweep, on a screen whose picture dissolves into another",
}
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
TO_INDICES = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])


def leaves(size, rng):
    """Overlapping discs of all sizes, which have a photograph's statistics."""
    picture = np.full((size[1], size[0], 3), 128, np.uint8)
    for radius in np.sort(size[0] / 400 / np.sqrt(rng.uniform(1e-3, 1, 6000)))[::-1]:
        centre, colour = (
            rng.uniform(0, size).astype(int),
            rng.uniform(40, 180) + rng.uniform(0, 40, 3),
        )
        cv2.circle(picture, centre.tolist(), round(radius), colour.tolist(), -1, cv2.LINE_AA)
    return cv2.GaussianBlur(picture, (0, 0), 0.8)


def view(scene, phase, size, depth=0.0):
    """(3, 3) from the unit square, `depth` behind the plane, to pixels. `phase` is 0..1."""
    wave = np.sin(2 * np.pi * phase * np.array([1, 0.7, 0.5, 1.3, 0.9, 0.6]))
    turn, place = wave[:3] * [0.35, 0.6, 0.25] + [0.1, -0.2, 0], wave[3:] * [0.25, 0.1, 0.4]
    if scene == "leaving":
        place += np.sin(np.pi * phase) ** 2 * np.array([0.8, 0, -1.0])
    if scene == "shaky":
        place[:2] += 0.04 * np.sin(phase * np.array([170, 230])) * np.sin(phase * 31) ** 2
    axes, spread = cv2.Rodrigues(turn)[0], 1 + 8 * depth
    sides = axes[:, :2] * [1.5 * spread, spread]
    origin = place + [0, 0, 2.8] + depth * axes[:, 2] - sides.sum(1) / 2
    lens = [[0.85 * size[0], 0, size[0] / 2], [0, 0.85 * size[0], size[1] / 2], [0, 0, 1]]
    return lens @ np.column_stack([sides, origin])


def paint(canvas, picture, matrix):
    layer = cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)
    fitted = np.diag([1 / layer.shape[1], 1 / layer.shape[0], 1]) @ np.linalg.inv(TO_INDICES)
    layer = cv2.warpPerspective(layer, TO_INDICES @ matrix @ fitted, canvas.shape[1::-1])
    clear = cv2.cvtColor(~layer[..., 3], cv2.COLOR_GRAY2RGB)
    return cv2.add(
        cv2.multiply(canvas, clear, scale=1 / 255), cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)
    )


def frames(scene, size, length, photo=None):
    rng, (width, height) = np.random.default_rng(list(SCENES).index(scene)), size
    sheet = width // 2, width // 3
    wall, poster, other, board = (leaves(each, rng) for each in (size, sheet, sheet, sheet))
    if photo:
        poster = cv2.resize(cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB), sheet)
    if scene == "blank":
        poster[:] = 235
    if scene == "checks":
        poster[:] = 40 + 170 * ((np.indices(sheet[::-1]) * 12 // sheet[0]).sum(0) % 2)[..., None]
    cover = 1.5 if scene == "hidden" else 1 / 3
    board = board[:, : round(min(cover, 1) * sheet[0])]
    grain = rng.normal(0, 2, (height + 64, width, 1)).repeat(3, 2).round().astype(np.int8)

    def picture(phase):
        faded = min(phase * 3, 1) * (scene == "changing")
        shown = cv2.addWeighted(poster, 1 - faded, other, faded, 0)
        canvas = paint(
            np.full((height, width, 3), 90, np.uint8), wall, view(scene, phase, size, 0.5)
        )
        canvas = paint(canvas, shown, view(scene, phase, size))
        across = 1 - abs(1 - 2 * phase) if scene != "hidden" else phase
        left = -0.02 + across * 0.7 if scene == "covered" else (1.1 + cover) * across - cover - 0.05
        placed = [[cover, 0, left], [0, 1.4, -0.2 + 0.1 * np.sin(9 * phase)], [0, 0, 1]]
        return paint(canvas, board, view(scene, phase, size) @ placed)

    for index in range(length):
        phase = index / length
        if scene == "shaky":
            shutter = [picture(phase + offset / length) for offset in np.linspace(-0.2, 0.2, 5)]
            shadow = 1 - 0.5 / (1 + np.exp(30 * (np.arange(width) / width - phase)))
            light = (shadow * (1 + 0.15 * np.sin(40 * phase))).astype(np.float32)[:, None]
            pixels = cv2.convertScaleAbs(np.mean(shutter, 0, np.float32) * light)
        else:
            pixels = picture(phase)
        yield cv2.add(pixels, grain[rng.integers(64) :][:height], dtype=cv2.CV_8U)


def render(path, scene, size, length, photo):
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = size
        for pixels in frames(scene, size, length, photo):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode(None))


def lucas_kanade(path, corners):
    """Corners by a RANSAC fit to 200 points since they began, with new ones as they end."""
    matrix, before, found = np.eye(3), None, []
    home, xy = np.zeros((2, 0, 2), np.float32)
    for frame in open_video(path).frames():
        grey = frame.luma().copy()
        if len(xy) >= 4:
            xy, seen, _ = cv2.calcOpticalFlowPyrLK(before, grey, xy, None)
            home, xy = home[seen[:, 0] > 0], xy[seen[:, 0] > 0]
        if len(xy) >= 4:
            fitted, agreed = cv2.findHomography(home, xy, cv2.RANSAC, 2.0)
            matrix = matrix if fitted is None else fitted
            home, xy = home[agreed[:, 0] > 0], xy[agreed[:, 0] > 0]
        found.append(cv2.perspectiveTransform(corners[None] - 0.5, matrix)[0] + 0.5)
        if len(xy) < 50:
            mask = cv2.fillConvexPoly(np.zeros_like(grey), found[-1].clip(-1e4, 1e4).astype(int), 1)
            new = cv2.goodFeaturesToTrack(grey, 200 - len(xy), 0.01, 10, mask=mask)
            if new is not None:
                back = cv2.perspectiveTransform(new, np.linalg.pinv(matrix))
                home, xy = np.vstack([home, back[:, 0]]), np.vstack([xy, new[:, 0]])
        before = grey
    return np.stack(found, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=["sweep"], help=", ".join(SCENES))
    parser.add_argument("--height", type=int, default=1080)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="keep the rendered videos here, and reuse them")
    parser.add_argument("--photo", type=Path, help="a picture for the plane")
    given = parser.parse_args()
    size, length = (given.height * 16 // 9, given.height), given.frames
    print("| scene | tracker | median px | worst px | frames found | CPU ms per frame |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for scene in given.scenes:
            name = f"{scene}-{given.height}-{length}-{given.photo and given.photo.stem}.mp4"
            if not (path := Path(given.keep or folder, name)).exists():
                render(path, scene, size, length, given.photo)
            views = [view(scene, index / length, size) for index in range(length)]
            truth = transform(views, SQUARE).swapaxes(0, 1)
            clock = [time.process_time()]
            result = cyctrack.plane(path, truth[:, 0])
            clock.append(time.process_time())
            rival = lucas_kanade(path, truth[:, 0])
            costs = np.diff([*clock, time.process_time()]) * 1000 / length
            runs = {"cyctrack": result.tracks, "Lucas-Kanade": rival}
            for (tracker, tracks), cost in zip(runs.items(), costs, strict=True):
                errors = np.linalg.norm(tracks - truth, axis=-1)[:, result.found]
                figures = f"{np.median(errors):.2f} | {errors.max():.2f} | {result.found.sum()}"
                print(f"| {scene} | {tracker} | {figures} | {cost:.0f} |", flush=True)


if __name__ == "__main__":
    main()
