"""Times shrinking a 24-megapixel JPEG to 1024 px, file to file, against Pillow and libvips."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from client import server
from PIL import Image

SOURCE = (6000, 4000)
TARGET = (1024, 683)
QUALITY = 90  # What fsgate writes.


def make_photo(path: Path) -> None:
    """Detail at several scales, and grain, so that it compresses as a photo does."""

    def noise(scale: int, sigma: int) -> Image.Image:
        small = Image.effect_noise((SOURCE[0] // scale, SOURCE[1] // scale), sigma)
        return small.resize(SOURCE, Image.Resampling.BICUBIC)

    colours = Image.merge("RGB", [noise(200, 80) for _ in range(3)])
    detail = Image.blend(noise(12, 60), noise(1, 20), 0.5).convert("RGB")
    Image.blend(colours, detail, 0.4).save(path, quality=92)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        root = Path(work, "root")
        root.mkdir()
        source, target = root / "photo.jpg", root / "small.jpg"
        make_photo(source)
        flags = ["--lock-root", str(root), "--state-dir", str(Path(work, "state"))]
        with server(options.binary, flags) as call:

            def fsgate() -> None:
                paths = {"source_path": str(source), "dest_path": str(target)}
                box = {"width": TARGET[0], "height": TARGET[0], "pad_to_target": False}
                call("fs_image_resize", {**paths, **box})

            def pillow() -> None:
                with Image.open(source) as photo:
                    photo.resize(TARGET, Image.Resampling.LANCZOS).save(target, quality=QUALITY)

            def vips(verb: str, *words: str) -> None:
                subprocess.run(["vips", verb, source, f"{target}[Q={QUALITY}]", *words], check=True)

            factor = str(TARGET[0] / SOURCE[0])
            ways: dict[str, Callable[[], None]] = {
                "fsgate": fsgate,
                "Pillow": pillow,
                "vips resize": lambda: vips("resize", factor, "--kernel", "lanczos3"),
                "vips thumbnail (shrinks on load)": lambda: vips("thumbnail", str(TARGET[0])),
            }
            times: dict[str, list[float]] = {name: [] for name in ways}
            # In turns, so that a busy moment costs all alike. The first round warms up.
            for _ in range(options.runs + 1):
                for name, shrink in ways.items():
                    started = time.perf_counter()
                    shrink()
                    times[name].append(time.perf_counter() - started)
                    with Image.open(target) as result:
                        if result.size != TARGET:
                            raise RuntimeError(f"{name} wrote {result.size}")
                    target.unlink()

        print(f"{source.stat().st_size / 1e6:.1f} MB, medians of {options.runs} runs")
        medians = {name: statistics.median(taken[1:]) for name, taken in times.items()}
        for name, median in medians.items():
            print(f"{name:34} {median * 1000:6.0f} ms  {median / medians['Pillow']:.2f} x Pillow")


if __name__ == "__main__":
    main()
