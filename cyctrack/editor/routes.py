"""The requests that the page makes. Each is checked, and handed to the session."""

import asyncio
import math
import threading
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from cyctrack.data.marks import MAX_FRAME
from cyctrack.editor import downloads, motion, payloads
from cyctrack.editor.edits import Edit, FrameNumber, Name, Strict
from cyctrack.editor.session import Session, describe
from cyctrack.errors import InputError, describe_invalid
from cyctrack.parallel import Workers

MAX_BODY_BYTES = 2**14
MAX_MESSAGE = 1000
MAX_TRACK_FRAMES, MAX_COLUMNS, MAX_ADVICE = 256, 4096, 30
PICTURE_THREADS = 3
"""As many as one page keeps busy. Each has a decoder."""
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
"""Not from `mimetypes`, which on Windows believes a registry that often has `.js` wrong."""
EDIT: TypeAdapter[Edit] = TypeAdapter(Edit)


class Known(BaseModel):
    known: int = -1


class Picture(BaseModel):
    frame: FrameNumber
    shrink: Annotated[int, Field(ge=1, le=16)] = 1
    kind: Literal["jpeg", "png"] = "jpeg"


class Stretch(BaseModel):
    first: FrameNumber
    count: Annotated[int, Field(ge=1, le=MAX_TRACK_FRAMES)]


class Span(BaseModel):
    first: FrameNumber
    count: Annotated[int, Field(ge=1, le=MAX_FRAME)]
    columns: Annotated[int, Field(ge=1, le=MAX_COLUMNS)]


class Count(BaseModel):
    count: Annotated[int, Field(ge=1, le=MAX_ADVICE)]


class Named(BaseModel):
    name: Name


class Focus(Strict):
    frame: FrameNumber


class Learn(Strict):
    learn: bool


def _query[Query: BaseModel](request: Request, kind: type[Query]) -> Query:
    return kind.model_validate(dict(request.query_params))


def _refuse(_: Request, error: Exception) -> Response:
    invalid = isinstance(error, ValidationError) and f"bad request: {describe_invalid(error)}"
    message = (invalid or describe(error))[:MAX_MESSAGE].encode(errors="backslashreplace")
    return PlainTextResponse(message, 500 if isinstance(error, OSError) else 400)


class Routes:
    def __init__(self, session: Session) -> None:
        self.session, self.tracker = session, session.tracker
        self.pictures = Workers(PICTURE_THREADS)
        files = resources.files("cyctrack.editor").joinpath("page").iterdir()
        self.files = {file.name: file for file in files if Path(file.name).suffix in TYPES}
        self.exported: float | None = None
        """How far the overlay that is being written has come."""

    def page(self, request: Request) -> Response:
        if (name := request.path_params.get("name", "index.html")) not in self.files:
            raise HTTPException(404)
        return Response(self.files[name].read_bytes(), media_type=TYPES[Path(name).suffix])

    def _state(self, known: int) -> dict[str, Any]:
        return self.session.state(known) | {"exported": self.exported}

    def state(self, request: Request) -> Response:
        return JSONResponse(self._state(_query(request, Known).known))

    def _picture(self, wanted: Picture) -> Response:
        self.session.check_frame(wanted.frame)
        with self.session.tracker.held_back():
            frame = self.session.video.frame(wanted.frame)
        data = payloads.png(frame) if wanted.kind == "png" else payloads.jpeg(frame, wanted.shrink)
        headers = {"X-Time": repr(float(frame.time))} if math.isfinite(frame.time) else {}
        begin = BackgroundTask(self.session.begin)
        return Response(data, 200, headers, f"image/{wanted.kind}", begin)

    async def picture(self, request: Request) -> Response:
        return await asyncio.wrap_future(
            self.pictures.submit(self._picture, _query(request, Picture))
        )

    def tracks(self, request: Request) -> Response:
        at = _query(request, Stretch)
        return JSONResponse(payloads.tracks(self.tracker.result, at.first, at.first + at.count))

    def overview(self, request: Request) -> Response:
        at, result = _query(request, Span), self.tracker.result
        return JSONResponse(payloads.overview(result, at.first, at.first + at.count, at.columns))

    def advice(self, request: Request) -> Response:
        count, result = _query(request, Count).count, self.tracker.result
        return JSONResponse(
            [each._asdict() for each in result.frames_to_check(count)] if result else []
        )

    def plot(self, request: Request) -> Response:
        name, scale = _query(request, Named).name, self.session.document.sheet.scale
        return JSONResponse(motion.plot(self.tracker.result, name, scale))

    async def edit(self, request: Request) -> Response:
        changed = await run_in_threadpool(
            self.session.edit, EDIT.validate_json(await request.body())
        )
        return JSONResponse(changed | {"state": await run_in_threadpool(self._state, -1)})

    async def focus(self, request: Request) -> Response:
        self.session.check_frame(frame := Focus.model_validate_json(await request.body()).frame)
        await run_in_threadpool(self.tracker.look_at, frame)
        return JSONResponse({})

    async def learn(self, request: Request) -> Response:
        learn = Learn.model_validate_json(await request.body()).learn
        await run_in_threadpool(self.session.set_learning, learn)
        return JSONResponse({})

    def _write(self, path: Path, abandoned: threading.Event) -> None:
        result, scale, model = self.session.finished()
        if path.suffix == downloads.MODEL and not model:
            raise InputError("there is no model to save until Learn has finished")

        def advance() -> None:
            self.exported = (self.exported or 0) + 1 / len(result.frames)
            if abandoned.is_set():
                raise InputError("the download was cancelled")

        try:
            downloads.write(path, result, self.session.video, scale, model, advance)
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{path}: ")) from None
        finally:
            self.exported = None

    async def download(self, request: Request) -> Response:
        if (ending := "." + request.path_params["ending"]) not in downloads.ENDINGS:
            raise HTTPException(404)
        folder, abandoned = TemporaryDirectory(prefix="cyctrack-"), threading.Event()
        path = Path(folder.name, "download" + ending)
        watch = asyncio.create_task(_on_disconnect(request, abandoned.set))
        try:
            await asyncio.to_thread(self._write, path, abandoned)
        except Exception:
            folder.cleanup()
            raise
        finally:
            watch.cancel()
            abandoned.set()
        name = self.session.stem + ending
        return FileResponse(path, filename=name, background=BackgroundTask(folder.cleanup))


async def _on_disconnect(request: Request, action: Callable[[], None]) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    action()


def application(session: Session) -> Starlette:
    own, post = Routes(session), partial(Route, methods=["POST"])
    reads = own.state, own.picture, own.tracks, own.overview, own.advice, own.plot
    routes = [
        *(Route(f"/api/{read.__name__}", read) for read in reads),
        *(post(f"/api/{write.__name__}", write) for write in (own.edit, own.focus, own.learn)),
        Route("/api/download/{ending}", own.download),
        Route("/", own.page),
        Route("/{name}", own.page),
    ]
    handlers = dict.fromkeys([InputError, OSError, ValidationError], _refuse)
    return Starlette(routes=routes, exception_handlers=handlers, max_body_size=MAX_BODY_BYTES)
