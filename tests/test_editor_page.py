"""The real page in Chromium, against the real server."""

import csv
import re
import signal

import numpy as np
import pytest
from editing import PATIENCE, Editor, find_chromium, until
from footage import sliding, write_video
from playwright.sync_api import expect, sync_playwright

import cyctrack
from cyctrack.io.video.opening import open_video

SIZE, LENGTH = (96, 64), 12
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    path = find_chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def editor(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    write_video(folder / "clip.mp4", sliding(LENGTH))
    with Editor(folder, "clip.mp4") as running:
        yield running


@pytest.fixture
def own_editor(tmp_path):
    write_video("clip.mp4", sliding(LENGTH))
    with Editor(tmp_path, "clip.mp4") as running:
        yield running


@pytest.fixture
def open_page(browser):
    """Opens tabs, and fails the test if one throws, or asks any other address for anything."""
    context, faults = browser.new_context(viewport={"width": 1100, "height": 600}), []
    context.set_default_timeout(1000 * PATIENCE)

    def open_tab(editor):
        page, own = context.new_page(), (editor.address, "blob:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(editor.address)
        at_frame(page, 0)
        return page

    yield open_tab
    context.close()
    assert not faults


def start_with(editor, rows):
    (editor.folder / "clip.points.csv").write_text("id,frame,x,y\n" + rows)
    editor.edit("scale", scale=None)


def rows_of(editor):
    path = editor.folder / "clip.points.csv"
    rows = list(csv.reader(path.read_text().splitlines()))[1:] if path.exists() else []
    return [(name, int(frame), *(float(n) for n in xy if n)) for name, frame, *xy, _ in rows]


def saved(editor, *expected):
    """Wait until the file has these rows of name, frame, x and y."""
    rows = [pytest.approx(row, abs=0.3) for row in expected]
    until(lambda: rows_of(editor) == rows)


def at_frame(page, frame):
    page.wait_for_selector(f'#picture[data-frame="{frame}"]')


def on_screen(page, x, y):
    """Of the whole picture, fitted to the stage."""
    box = page.locator("#stage").bounding_box()
    zoom = min(box["width"] / SIZE[0], box["height"] / SIZE[1])
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return middle[0] + (x - SIZE[0] / 2) * zoom, middle[1] + (y - SIZE[1] / 2) * zoom


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def magnified(page, x, y):
    expect(page.locator("#loupe-caption")).to_have_text(f"x {x:.1f} y {y:.1f}")


def test_click_name_correct_hide_and_undo(editor, open_page):
    start_with(editor, "")
    page, name = open_page(editor), "<img src=x>,=1"
    expect(page.get_by_text("Click on anything to track it")).to_be_visible()
    page.mouse.click(*on_screen(page, 30, 40))
    press(page, "Enter")
    page.keyboard.type(name)
    press(page, "Enter", *["ArrowRight"] * 4)
    at_frame(page, 4)
    expect(page.locator("#names span")).to_have_text([name])
    expect(page.locator("#time")).to_have_text("0.160 s")
    saved(editor, first := (name, 0, 30, 40))

    editor.finished()
    x, y, _ = editor.shown()[name][4].tolist()
    assert (x, y) == pytest.approx((36, 37), abs=1)
    magnified(page, x, y)
    drag(page, (x, y), (x + 10, y + 5))
    saved(editor, first, second := (name, 4, x + 10, y + 5))
    press(page, "ArrowRight", "h")
    saved(editor, first, second, (name, 5))
    press(page, "[", "Delete", "End", "Control+z")
    at_frame(page, 4)
    saved(editor, first, second, (name, 5))
    press(page, "Shift+Delete")
    saved(editor)


def test_the_picture_has_the_readers_pixels_and_zoom_keeps_clicks_true(editor, open_page):
    start_with(editor, "")
    page = open_page(editor)
    press(page, "Space")
    at_frame(page, LENGTH - 1)
    expect(page.locator("#play")).to_have_attribute("aria-label", "Play")
    page.mouse.move(*on_screen(page, 70.5, 20.5))
    page.mouse.wheel(0, -900)
    expect(page.locator("#zoom-level")).to_contain_text("%")
    page.mouse.down(), page.mouse.up()
    saved(editor, ("point 1", LENGTH - 1, 70.5, 20.5))
    colour = open_video(editor.folder / "clip.mp4").frame(LENGTH - 1).rgb()[20, 70].tolist()
    x, y = np.subtract(on_screen(page, 70.5, 20.5), (0, page.locator("#stage").bounding_box()["y"]))
    read = "(canvas, at) => [...canvas.getContext('2d').getImageData(...at, 1, 1).data]"
    until(lambda: page.locator("#picture").evaluate(read, [int(x), int(y)])[:3] == colour)


def test_one_key_asks_about_the_frame_to_check(editor, open_page):
    start_with(editor, "a,0,20,40\na,11,70,15\n")
    editor.finished()
    page, frame = open_page(editor), editor.get("advice?count=1")[0]["frame"]
    press(page, "n")
    at_frame(page, frame)
    expect(page.locator("#prompt")).to_contain_text("Click where “a” is")
    page.mouse.click(*on_screen(page, 50, 55))
    saved(editor, ("a", 0, 20, 40), ("a", frame, 50, 55), ("a", 11, 70, 15))
    expect(page.locator("#prompt")).to_be_hidden()


def test_scale_plot_and_download(editor, open_page):
    start_with(editor, "a,0,30,40\n")
    page = open_page(editor)
    press(page, "s")
    drag(page, (10, 10), (60, 10))
    page.get_by_label("Length").fill("100")
    press(page, "Enter")
    expect(page.locator("#scale")).to_have_text("Scale: 100 cm")
    editor.finished()
    press(page, "p", *["ArrowRight"] * 5)
    at_frame(page, 5)
    expect(page.locator("#reading")).to_have_text(re.compile(r"^[\d.]+ cm/s$"))
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.locator('[value="tracks.npz"]').click()
    assert download.value.suggested_filename == "clip.tracks.npz"
    result = cyctrack.TrackResult.load(download.value.path())
    assert np.array_equal(result.tracks[0], editor.shown()["a"][:, :2])
    speed = cyctrack.measure(result, scale=(10, 10, 60, 10, "100cm")).speed[0]
    assert speed.mean() == pytest.approx(np.hypot(1.5, 0.75) * 25 * 2, rel=0.05)
    expect(page.locator("#reading")).to_have_text(f"{speed[5]:.4g} cm/s")


def test_learning_can_be_cancelled_and_too_many_points_are_refused(editor, open_page):
    start_with(editor, "a,0,30,40\n")
    page = open_page(editor)
    page.get_by_role("button", name="Learn").click()
    expect(page.locator("#status")).to_contain_text("Learning from your marks")
    page.get_by_role("button", name="Cancel learning").click()
    expect(page.locator("#status")).to_have_text("Tracked")
    start_with(editor, "".join(f"p{at},0,{10 + at},30\n" for at in range(65)))
    expect(page.locator("#count")).to_have_text("65 points")
    page.get_by_role("button", name="Learn").click()
    expect(page.locator("#toast")).to_contain_text("past the limit of 64")
    expect(page.locator("#status")).to_have_text("Tracked")


def test_two_tabs_agree_and_trouble_is_shown(own_editor, open_page):
    editor = own_editor
    one, other = open_page(editor), open_page(editor)
    one.mouse.click(*on_screen(one, 20, 20))
    expect(other.locator("#count")).to_have_text("1 point")
    other.mouse.click(*on_screen(other, 50, 30))
    expect(one.locator("#count")).to_have_text("2 points")
    saved(editor, *(both := [("point 1", 0, 20, 20), ("point 2", 0, 50, 30)]))

    file = editor.folder / "clip.points.csv"
    content = file.read_text()
    file.write_text(content + "half a row")
    expect(one.locator("#alarm")).to_contain_text("Marks cannot be saved")
    file.write_text(content)
    expect(one.locator("#alarm")).to_be_hidden()

    editor.stop(signal.SIGKILL)
    expect(one.locator("#alarm")).to_contain_text("connection to cyctrack is lost")
    saved(editor, *both)
