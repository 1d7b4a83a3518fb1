"""The tree that fsgate and a published server are each given, and what is left of it afterwards."""

import io
import os
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from gateway import Json

_MODIFIED = 1_700_000_000.25
_MARKS = (0.1, 0.3, 0.7, 0.9)


def _encode(image: Image.Image, kind: str, orientation: int = 1) -> bytes:
    exif = Image.Exif()
    exif[0x0112] = orientation
    encoded = io.BytesIO()
    image.save(encoded, kind, exif=exif)
    return encoded.getvalue()


def _quarters(mode: str) -> Image.Image:
    image = Image.new(mode, (2, 2))
    for index, colour in enumerate(["#f00", "#0f0", "#00f", "#ff0"]):
        image.paste(Image.new(mode, (1, 1), colour), (index % 2, index // 2))
    return image.resize((160, 80), Image.Resampling.NEAREST)


def _animation() -> bytes:
    encoded = io.BytesIO()
    _quarters("RGB").save(encoded, "GIF", append_images=[_quarters("RGB").rotate(180)])
    return encoded.getvalue()


def _sign() -> Image.Image:
    image = Image.new("RGB", (640, 120), "white")
    ImageDraw.Draw(image).text((30, 30), "Invoice number 4217", "black", ImageFont.load_default(48))
    return image


_FILES: dict[str, str | bytes] = {
    ".env": "TOKEN=abc\n",
    "docs/.hidden.txt": "hidden\n",
    "docs/Guide.MD": "# Guide\n\nA needle.\n",
    "docs/a b é.txt": "naïve 日本語 🙂\nNÄDEL\n",
    "docs/notxt": "no extension\n",
    "docs/deep/list.txt": "needle\ntwo\nNeedle\nneedle\nfive\nsix\nneedle\n",
    "docs/deep/large.md": "filler\n" * 400,
    "src/main.py": "def main():\n    price = PRICE\n    return price\n",
    "src/run.sh": "#!/bin/sh\necho ran\n",
    "text/plain.txt": "one\ntwo\nthree\n",
    "text/unended.txt": "one\ntwo",
    "text/twice.txt": "ab ab\nab\n",
    "text/crlf.txt": "one\r\ntwo\r\n",
    "text/empty.txt": "",
    "text/bom.txt": "\ufeffone",
    "text/utf16.txt": "\ufeffhé 日本".encode("utf-16-le"),
    "text/latin1.txt": "café".encode("latin-1"),
    "text/gbk.txt": "中文".encode("gbk"),
    "text/bytes.bin": bytes(range(256)),
    "media/wide.png": _encode(_quarters("RGB"), "PNG"),
    "media/alpha.png": _encode(_quarters("RGBA"), "PNG"),
    "media/phone.jpg": _encode(_quarters("RGB"), "JPEG", orientation=6),
    "media/jpeg.png": _encode(_quarters("RGB"), "JPEG"),
    "media/moving.gif": _animation(),
    "media/sign.png": _encode(_sign(), "PNG"),
    "media/broken.png": b"\x89PNG\r\n\x1a\nbroken",
    "media/sound.wav": b"RIFF\0\0\0\0WAVE",
    "whole-second.txt": "",
    "../root2/outside.txt": "outside\n",
}
_LINKS = {"links/inside.txt": "../text/plain.txt", "links/outside.txt": "../../root2/outside.txt"}


def plant(root: Path) -> None:
    """Fills `root` afresh."""
    # A running server holds its roots open, so the folders that serve as roots must stay.
    kept = {root, root / "docs", root / "src"}
    for entry in sorted(root.parent.rglob("*"), reverse=True):
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink()
        elif entry not in kept:
            entry.rmdir()
    for name, content in _FILES.items():
        file = root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(file, (_MODIFIED, _MODIFIED))
    os.utime(root / "whole-second.txt", (int(_MODIFIED), int(_MODIFIED)))
    (root / "src/run.sh").chmod(0o755)
    for folder in ("empty", "links"):
        (root / folder).mkdir()
    for name, target in _LINKS.items():
        (root / name).symlink_to(target)
    for folder in ("docs", "docs/deep"):
        os.utime(root / folder, (_MODIFIED, _MODIFIED))


def snapshot(root: Path) -> tuple[Json, Json]:
    """What each entry in and beside `root` holds, and its mode."""
    entries = {os.path.relpath(entry, root): entry for entry in root.parent.rglob("*")}
    contents = {name: _content(entry) for name, entry in entries.items()}
    return contents, {name: f"{entry.lstat().st_mode:o}" for name, entry in entries.items()}


def _content(entry: Path) -> str | bytes:
    if entry.is_symlink():
        return f"link to {entry.readlink()}"
    if entry.is_dir():
        return "folder"
    return _picture(entry) if entry.stem == "picture" else entry.read_bytes()


def _picture(file: Path) -> str:
    """No two encoders agree on bytes, so a new image is its format, size, frames and 16 colours."""
    if not file.stat().st_size:
        return "empty"
    with Image.open(file) as image:
        pixels = image.convert("RGBA")
        spots = [(int(x * image.width), int(y * image.height)) for y in _MARKS for x in _MARKS]
        colours = [pixels.crop((x, y, x + 1, y + 1)).tobytes() for x, y in spots]
        rough = ["".join(str(v // 128) for v in c[:3]) if c[3] > 127 else "clear" for c in colours]
        return f"{image.format} {image.size} x{getattr(image, 'n_frames', 1)} {' '.join(rough)}"
