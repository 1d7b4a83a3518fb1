"""Timing in turns, and the lines that the benchmarks print."""

import random
import statistics
import time
from collections.abc import Callable, Mapping

WORDS = "if (count == 0) return value; else { static int size = *next->len + 1; } /* note */"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(
    rivals: Mapping[str, Callable[[], object]], turns: int, each: int = 1, pause: float = 0
) -> dict[str, float]:
    """Each rival's median time. They take turns, so that a busy moment costs all alike.

    Each piece of work begins `pause` seconds after the last one.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(turns):
        for name, work in rivals.items():
            for _ in range(each):
                if pause:
                    time.sleep(pause)
                times[name].append(seconds(work))
    return {name: statistics.median(taken) for name, taken in times.items()}


def source_text(size: int) -> str:
    """Like source code, it has a line break, a tab or a quote to escape every 20 bytes or so."""
    dice, words = random.Random(1), [*WORDS.split(), '"text"']
    lines = ("\t" + " ".join(dice.choices(words, k=9)) + "\n" for _ in range(size // 20 + 1))
    return "".join(lines)[:size]


def report(
    work: str,
    figures: Mapping[str, float],
    unit: str,
    most: float | None = None,
    least: float | None = None,
) -> None:
    """The ratio is of the first figure to the second. Times come in seconds."""
    scale = {"µs": 1e6, "ms": 1e3}.get(unit, 1)
    ours, theirs, *_ = figures.values()
    ratio = ours / theirs
    target = ""
    if most is not None:
        target = f" (at most {most}: {'met' if ratio <= most else 'MISSED'})"
    if least is not None:
        target = f" (at least {least}: {'met' if ratio >= least else 'MISSED'})"
    listed = ", ".join(f"{name} {figure * scale:,.1f} {unit}" for name, figure in figures.items())
    print(f"{work}\n    {listed}\n    ratio {ratio:.2f}{target}", flush=True)
