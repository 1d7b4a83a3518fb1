"""Images as other programs save them. Pillow and libtiff's tools write them and judge results."""

import asyncio
import base64
import io
import struct
import subprocess
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ImageContent
from PIL import Image, ImageChops, ImageOps, ImageSequence, ImageStat

from gateway import BINARY, PATIENCE_SECONDS, Gateway

SIZE = (45, 37)
ORIENTATION = 274
DELAYS = [70, 200, 1230, 40]

Tags = dict[int, list[int]]


@pytest.fixture
def root(tmp_path: Path) -> Path:
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


def serve(root: Path, work: Callable[[Client], Awaitable[None]]) -> None:
    async def run() -> None:
        args = ["--lock-root", str(root), "--state-dir", str(root.parent / "state")]
        server = StdioServerParameters(command=str(BINARY), args=args)
        async with Client(server, read_timeout_seconds=PATIENCE_SECONDS) as client:
            await work(client)

    asyncio.run(run())


async def view(client: Client, path: str) -> Image.Image:
    block = (await client.call_tool("fs_view_image", {"image_path": path})).content[0]
    assert isinstance(block, ImageContent), f"{path}: {block}"
    return Image.open(io.BytesIO(base64.b64decode(block.data)))


async def rotate(client: Client, source: str, target: str, degrees: int) -> dict[str, Any]:
    args = {"source_path": source, "dest_path": target, "degrees": degrees}
    return await Gateway(client).call("fs_image_rotate", args)


def photo(mode: str = "RGB") -> Image.Image:
    """Smooth enough for JPEG, and different in each corner."""
    down = Image.linear_gradient("L").resize(SIZE)
    across = Image.linear_gradient("L").rotate(90).resize(SIZE)
    image = Image.merge("RGB", (across, down, ImageChops.invert(across))).convert(mode)
    if mode in ("RGBA", "LA"):
        image.putalpha(down)
    return image


def assert_alike(found: Image.Image, expected: Image.Image, name: str, slack: float = 0) -> None:
    assert found.size == expected.size, name
    ground = Image.new("RGBA", found.size, "orange")
    shown = [Image.alpha_composite(ground, image.convert("RGBA")) for image in (found, expected)]
    assert max(ImageStat.Stat(ImageChops.difference(*shown)).mean) <= slack, name


def assert_all_decode(root: Path, cases: dict[str, tuple[Image.Image, float]]) -> None:
    async def work(client: Client) -> None:
        for name, (expected, slack) in cases.items():
            assert_alike(await view(client, name), expected, name, slack)

    serve(root, work)


def bare_tiff(samples: bytes, tags: Tags) -> bytes:
    """One uncompressed strip, in forms that Pillow does not write. Each value is a SHORT."""
    tags = {256: [SIZE[0]], 257: [SIZE[1]], 273: [8], 279: [len(samples)]} | tags
    body = samples + bytes(len(samples) % 2)
    entries = b""
    for tag, values in sorted(tags.items()):
        field = struct.pack(f"<{len(values)}H", *values)
        if len(field) > 4:
            offset = struct.pack("<I", 8 + len(body))
            body += field
            field = offset
        entries += struct.pack("<HHI4s", tag, 3, len(values), field)
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory


def packed(image: Image.Image, bits: int) -> bytes:
    return Image.frombytes("P", image.size, image.tobytes()).tobytes("raw", f"P;{bits}")


def test_tiffs_as_libtiff_writes_them(root: Path) -> None:
    layouts = ["", "-B", "-8", "-8 -B", "-f lsb2msb", "-r 16", "-t -w 16 -l 16"]
    planes = ["-p separate", "-p separate -t -w 16 -l 16"]
    lossless = ["none", "packbits", "lzw", "lzw:2", "zip", "zip:2"]
    kinds = [
        ("1", ["none", "packbits", "lzw", "g3:1d", "g3:2d", "g3:1d:fill", "g3:2d:fill", "g4"], []),
        ("L", [*lossless, "jpeg:95"], []),
        ("P", ["none", "lzw"], []),
        ("LA", ["lzw:2"], planes),
        ("RGB", lossless, planes),
        ("RGB", ["jpeg:95", "jpeg:r:95"], []),
        ("RGBA", ["none", "lzw:2"], planes),
        ("CMYK", ["none", "zip"], planes),
    ]
    cases = {}
    for mode, compressions, more in kinds:
        photo(mode).save(root / "plain.tif")
        for compression in compressions:
            is_lossy = compression.startswith("jpeg")
            for layout in layouts + more:
                if is_lossy and layout == "-f lsb2msb":
                    continue
                name = f"{mode} {compression} {layout}.tif".replace(":", "-")
                command = ["tiffcp", "-c", compression, *layout.split(), "plain.tif", name]
                subprocess.run(command, cwd=root, check=True)
                cases[name] = (photo(mode), 0.0)
                if is_lossy:
                    subprocess.run(["tiffcp", "-c", "none", name, "back.tif"], cwd=root, check=True)
                    cases[name] = (Image.open(io.BytesIO((root / "back.tif").read_bytes())), 2.0)
    assert_all_decode(root, cases)


def test_tiffs_of_other_depths_and_colour_models(root: Path) -> None:
    grey = photo("L")
    cases: dict[str, tuple[Image.Image, float]] = {}

    def add(name: str, samples: bytes, tags: Tags, expected: Image.Image, slack: float = 1) -> None:
        (root / name).write_bytes(bare_tiff(samples, tags))
        cases[name] = (expected, slack)

    for bits in (2, 4):
        top = 2**bits - 1
        levels = grey.point([value >> (8 - bits) for value in range(256)])
        shown = levels.point([min(value, top) * 255 // top for value in range(256)])
        add(f"grey{bits}.tif", packed(levels, bits), {258: [bits], 262: [1]}, shown)
        add(f"ink{bits}.tif", packed(levels, bits), {258: [bits], 262: [0]}, ImageOps.invert(shown))
        indexed = photo().quantize(top + 1)
        palette = indexed.getpalette() or []
        for scale in (1, 257):
            colours = [tone * scale for channel in range(3) for tone in palette[channel::3]]
            tags = {258: [bits], 262: [3], 320: colours}
            add(f"palette{bits}-{scale}.tif", packed(indexed, bits), tags, indexed)
    for mode, model in (("L", 1), ("RGB", 2), ("CMYK", 5)):
        wide = bytes(half for sample in photo(mode).tobytes() for half in (0x80, sample))
        tags = {258: [16] * len(mode), 262: [model], 277: [len(mode)]}
        add(f"{mode}16.tif", wide, tags, photo(mode))
    floats = b"".join(struct.pack("<f", sample / 255) for sample in grey.tobytes())
    add("float.tif", floats, {258: [32], 262: [1], 339: [3]}, grey)
    integers = b"".join(struct.pack("<i", sample * 257) for sample in grey.tobytes())
    add("integer.tif", integers, {258: [32], 262: [1], 339: [2]}, grey)
    signed = b"".join(struct.pack("b", sample - 128) for sample in grey.tobytes())
    add("signed.tif", signed, {258: [8], 262: [1], 339: [2]}, grey)
    add("overlong.tif", grey.tobytes(), {258: [8], 262: [1], 279: [60000]}, grey)
    tags = {258: [8] * 4, 262: [2], 277: [4], 338: [1]}
    add("premultiplied.tif", photo("RGBA").convert("RGBa").tobytes(), tags, photo("RGBA"))
    tags = {258: [8] * 3, 262: [6], 277: [3], 530: [1, 1]}
    add("ycbcr.tif", photo("YCbCr").tobytes(), tags, photo("YCbCr"))
    # L* 54.3, a* 80.8 and b* 69.9 are sRGB's red. Its blue is 29.6, 68.3 and -112.
    for name, lab in (("red", (138, 81, 70)), ("blue", (75, 68, -112))):
        samples = struct.pack("Bbb", *lab) * (SIZE[0] * SIZE[1])
        tags = {258: [8] * 3, 262: [8], 277: [3]}
        add(f"{name}.tif", samples, tags, Image.new("RGB", SIZE, name), slack=4)

    photo("1").save(root / "rle.tif", compression="tiff_ccitt")
    cases["rle.tif"] = (photo("1"), 0)
    assert_all_decode(root, cases)


def fax(rows: list[str], width: int, tags: Tags) -> bytes:
    bits = "".join(rows).replace(" ", "")
    bits += "0" * (-len(bits) % 8)
    data = int(bits, 2).to_bytes(len(bits) // 8)
    return bare_tiff(data, {256: [width], 257: [len(rows)], 258: [1]} | tags)


def test_faxes_with_empty_runs_and_garbled_lines(root: Path) -> None:
    # The codes of ITU-T T.4: 4 white then 4 black, and the end of a line.
    half, end = "1011 011", "000000000001"
    # 2 white, no black, 2 white and 4 black. The next row turns black at that empty run.
    rows = ["001 0111 0000110111 001 0111 011", "1 1" + end + end]
    (root / "empty.tif").write_bytes(fax(rows, 8, {259: [4]}))
    rows = [end + half, end + "1011 00000000 1", end + half]
    (root / "garbled.tif").write_bytes(fax(rows, 8, {259: [3]}))

    async def work(client: Client) -> None:
        expected = Image.frombytes("1", (8, 2), b"\xf0\xc0")
        assert_alike(Image.open(root / "empty.tif"), expected, "by libtiff")
        assert_alike(await view(client, "empty.tif"), expected, "empty")
        assert "garbled" in (await rotate(client, "garbled.tif", "b.png", 0))["note"]
        expected = Image.frombytes("1", (8, 3), b"\xf0\xff\xf0")
        assert_alike(await view(client, "garbled.tif"), expected, "garbled")

    serve(root, work)


def test_the_jpeg_of_tiff_6_in_strips(root: Path) -> None:
    page = photo("L").crop((0, 0, 40, 32))
    strips = []
    for top in (0, 16):
        jpeg = io.BytesIO()
        page.crop((0, top, 40, top + 16)).save(jpeg, "JPEG", quality=95)
        strips.append(jpeg.getvalue())
    scan = strips[0].index(b"\xff\xda")
    header = strips[0][:scan]
    first, second = (strip[scan + 10 : -2] for strip in strips)
    # The tags point into the header: past a marker, its length and the table's number.
    tags = {256: [40], 257: [32], 258: [8], 259: [6], 262: [1], 278: [16], 512: [1]}
    tags |= {273: [8 + scan, 8 + scan + len(first)], 279: [len(first), len(second)]}
    tags |= {513: [8], 514: [scan], 519: [8 + header.index(b"\xff\xdb") + 5]}
    tags |= {520: [8 + header.index(b"\xff\xc4") + 5], 521: [8 + header.rindex(b"\xff\xc4") + 5]}
    (root / "a.tif").write_bytes(bare_tiff(header + first + second, tags))
    assert_all_decode(root, {"a.tif": (page, 1)})


def test_the_other_formats_in_each_mode(root: Path) -> None:
    kinds: list[tuple[str, str, dict[str, Any]]] = [
        ("png", "1 L LA P RGB RGBA", {}),
        ("jpg", "L RGB CMYK", {"quality": 95}),
        ("jpg", "L RGB", {"quality": 95, "progressive": True, "subsampling": "4:2:2"}),
        ("gif", "1 L P", {"interlace": True}),
        ("webp", "RGB RGBA", {"lossless": True}),
        ("webp", "RGB RGBA", {"quality": 95}),
        ("bmp", "1 L P RGB", {}),
    ]
    cases = {}
    for number, (extension, modes, options) in enumerate(kinds):
        for mode in modes.split():
            name = f"{number}-{mode}.{extension}"
            photo(mode).save(root / name, **options)
            cases[name] = (photo(mode), 4.0 if "quality" in options else 0.0)
    assert_all_decode(root, cases)


def test_every_orientation_comes_out_upright(root: Path) -> None:
    cases = {}
    for orientation in range(1, 9):
        tagged = photo()
        exif = tagged.getexif()
        exif[ORIENTATION] = orientation
        upright = ImageOps.exif_transpose(tagged)
        for extension in ("png", "webp", "jpg", "tif"):
            name = f"{orientation}.{extension}"
            tagged.save(root / name, exif=exif, lossless=True)
            cases[name] = (upright, 4.0 if extension == "jpg" else 0.0)
        for extension in ("png", "webp"):
            # Pillow takes one prefix off.
            name = f"prefixed-{orientation}.{extension}"
            photo().save(root / name, exif=b"Exif\0\0" + exif.tobytes(), lossless=True)
            assert b"Exif\0\0" in (root / name).read_bytes()
            cases[name] = (upright, 0.0)
    assert_all_decode(root, cases)


def moving_square() -> list[Image.Image]:
    """On a transparent ground, so that a frame which showed through would leave a trail."""
    frames = [Image.new("RGBA", SIZE) for _ in DELAYS]
    for number, frame in enumerate(frames):
        frame.paste((255, 60 * number, 0, 255), (8 * number, 4, 8 * number + 12, 16))
        # Without a hole, libwebp marks the file as opaque.
        frame.putpixel((8 * number + 5, 9), (0, 0, 0, 0))
    return frames


def plays(image: Image.Image) -> int:
    """0 is for ever. A GIF counts the plays after the first, and without a count plays once."""
    loop: int | None = image.info.get("loop")
    return 1 if loop is None else loop + (image.format == "GIF" and loop > 0)


@pytest.mark.parametrize("source", ["a.gif", "a.webp", "a.png"])
def test_an_animation_keeps_its_frames_delays_and_plays(source: str, root: Path) -> None:
    frames = moving_square()
    options: dict[str, Any] = {"lossless": True, "disposal": 2 if source == "a.gif" else 1}

    async def work(client: Client) -> None:
        for loop in ({}, {"loop": 0}, {"loop": 1}, {"loop": 3}):
            timed = options | loop | {"duration": DELAYS}
            frames[0].save(root / source, None, append_images=frames[1:], **timed)
            with Image.open(root / source) as original:
                expected_plays = plays(original)
            for target in ("b.gif", "b.webp", "b.png", source):
                assert (await rotate(client, source, target, 90))["frames"] == len(frames)
                with Image.open(root / target) as result:
                    assert plays(result) == expected_plays, target
                    shown = ImageSequence.Iterator(result)
                    for found, frame, delay in zip(shown, frames, DELAYS, strict=True):
                        assert_alike(found, frame.rotate(-90, expand=True), target)
                        assert found.info["duration"] == delay, target

    serve(root, work)


def test_each_way_to_blend_and_dispose_of_a_png_frame(root: Path) -> None:
    frames = moving_square()

    async def work(client: Client) -> None:
        for blend in (0, 1):
            for disposal in ([0, 1, 2, 0], [1, 2, 2, 1], [2, 0, 1, 2]):
                options: dict[str, Any] = {"blend": blend, "disposal": disposal}
                frames[0].save(root / "a.png", append_images=frames[1:], **options)
                await rotate(client, "a.png", "b.png", 0)
                with Image.open(root / "a.png") as before, Image.open(root / "b.png") as after:
                    pairs = zip(*map(ImageSequence.Iterator, (after, before)), strict=True)
                    for found, expected in pairs:
                        assert_alike(found, expected, str(options))

    serve(root, work)


def test_pages_keep_their_own_size_colours_and_resolution(root: Path) -> None:
    pages = [photo("1"), photo("RGB").resize((20, 50)), photo("L")]
    for number, page in enumerate(pages):
        compression = "group3" if page.mode == "1" else "tiff_lzw"
        page.save(root / f"{number}.tif", compression=compression, dpi=(204, 98))
    subprocess.run(["tiffcp", "0.tif", "1.tif", "2.tif", "a.tif"], cwd=root, check=True)

    async def work(client: Client) -> None:
        assert (await rotate(client, "a.tif", "a.tif", 90))["pages"] == len(pages)
        with Image.open(root / "a.tif") as result:
            assert result.info["compression"] == "group4"
            for found, page in zip(ImageSequence.Iterator(result), pages, strict=True):
                assert (found.mode, found.info["dpi"]) == (page.mode, (98, 204))
                assert_alike(found, page.rotate(-90, expand=True), page.mode)
        box = {"width": 30, "height": 30}
        args = {"source_path": "a.tif", "dest_path": "a.tif", **box}
        assert (await Gateway(client).call("fs_image_resize", args))["pages"] == len(pages)
        with Image.open(root / "a.tif") as result:
            assert [page.size for page in ImageSequence.Iterator(result)] == [(30, 30)] * len(pages)

    serve(root, work)
