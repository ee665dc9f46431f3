"""Opening one video file with FFmpeg, and reading its packets."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags as FormatFlags
from av.stream import Disposition

from cyctrack.io.video.gif import MendedGif, open_bytes
from cyctrack.io.video.source import UnreadableVideoError

type Packet = "av.Packet[av.VideoStream]"

READ_OTHER_FILES = {
    "avisynth", "concat", "dash", "hls", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap", "sdp",
    "vapoursynth", "vobsub", "webm_dash_manifest",
}  # fmt: skip
"""FFmpeg picks a reader by content, whatever the name, and these would follow what it lists."""
ONE_FILE = {
    "protocol_whitelist": "file",
    "format_whitelist": ",".join(sorted(av.formats_available - READ_OTHER_FILES)),
    "pattern_type": "none",  # `%d` in a picture's name is no pattern
}


def _why_unreadable(path: Path) -> str | None:
    """The common causes, for which FFmpeg says only that the data are invalid."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(8)
        if head.startswith((b"#EXTM3U", b"ffconcat", b"<?xml")):
            return "it is a playlist or other text: name the video itself"
        if head[4:] == b"ftyp":
            return "its index is missing or damaged, as when a recording or a copy is cut short"
    return None


@contextmanager
def open_stream(path: Path, threads: int = 1) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The file and its main video stream, whose decoder will use that many threads."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open_bytes(path))
            source = file if isinstance(file, MendedGif) else f"file:{path}"
            container = stack.enter_context(av.open(source, "r", options=ONE_FILE))
        except (OSError, av.FFmpegError) as error:
            cause = _why_unreadable(path) or error.strerror
            raise UnreadableVideoError(f"{path}: cannot be read as video ({cause})") from None
        streams = [
            stream
            for stream in container.streams.video
            if stream.codec_context and not stream.disposition & Disposition.attached_pic
        ]
        if not streams or container.format.name == "tty":  # FFmpeg can "play" text files
            raise UnreadableVideoError(f"{path}: has no video that can be decoded")
        best = container.streams.best("video")
        stream = next((stream for stream in streams if stream is best), streams[0])
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = threads
        yield container, stream


def packets_of(container: InputContainer, stream: av.VideoStream) -> Iterator[Packet]:
    """Empty packets are left out: they hold no picture, and would stop the decoder."""
    return (packet for packet in container.demux(stream) if packet.size)


def kind_of(container: InputContainer) -> str:
    """FFmpeg's short name for the container, such as `mov` (MP4 too) or `matroska` (WebM too)."""
    return container.format.name.partition(",")[0]


def has_timestamps(container: InputContainer) -> bool:
    return not FormatFlags(container.format.flags) & FormatFlags.no_timestamps


def ends_a_jpeg(packet: Packet) -> bool:
    """Whether JPEG's closing marker is there. The decoder does not miss it."""
    return b"\xff\xd9" in bytes(packet).rstrip(b"\0")[-16:]


def stamp_of(item: Packet | av.VideoFrame, kind: str) -> int | None:
    """When it is shown, in ticks of the stream's time base. AVI stores only decoding times."""
    return item.dts if kind == "avi" else item.pts
