"""Charts of speed ratios, as SVG that reads on light and dark pages."""

import math
from html import escape

WIDTH, LABELS, ROW, TOP = 720, 150, 30, 44
LONGEST_BAR = 380
INK, BAR = "#768390", "#2f81f7"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def picture(height: int, parts: list[str]) -> str:
    frame = f'width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="14"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>", ""])


def ratio_chart(title: str, ratios: dict[str, float], notes: dict[str, str]) -> str:
    """Bars start at 1, the peer's speed, and their scale is logarithmic: twice as fast is one length."""
    scale = LONGEST_BAR / max(1, *(math.log2(ratio) for ratio in ratios.values()))
    origin = LABELS + scale * max(0, *(-math.log2(ratio) for ratio in ratios.values()))
    height = TOP + ROW * len(ratios) + 24
    parts = [text(0, 18, title)]
    for row, (name, ratio) in enumerate(ratios.items()):
        top, end = TOP + row * ROW, origin + scale * math.log2(ratio)
        size = f'width="{abs(end - origin):.0f}" height="{ROW - 10}"'
        parts.append(text(LABELS - 10, top + 15, name, "end"))
        parts.append(f'<rect x="{min(origin, end):.0f}" y="{top}" {size} fill="{BAR}"/>')
        parts.append(text(max(origin, end) + 8, top + 15, f"{ratio:.1f}x, {notes[name]}"))
    parts.append(f'<path d="M{origin:.0f} {TOP - 6}V{height - 24}" stroke="{INK}"/>')
    parts.append(text(origin, height - 8, "PyTorch", "middle"))
    return picture(height, parts)


def scaling_chart(title: str, threads: list[int], gains: dict[str, list[float]]) -> str:
    """A line for each workload. On the dashed diagonal, speed grows as fast as the threads."""
    left, side = 50, 400
    scale = side / max(1, math.log2(threads[-1]))

    def line(values: list[float], style: str) -> str:
        points = (
            f"{left + scale * math.log2(count):.0f},{TOP + side - scale * math.log2(value):.0f}"
            for count, value in zip(threads, values, strict=True)
        )
        return f'<polyline points="{" ".join(points)}" fill="none" {style}/>'

    parts = [text(0, 18, title), line(list(map(float, threads)), f'stroke="{INK}" stroke-dasharray="4"')]
    for count in threads:
        parts.append(text(left + scale * math.log2(count), TOP + side + 22, str(count), "middle"))
        parts.append(text(left - 10, TOP + side + 5 - scale * math.log2(count), f"{count}x", "end"))
    parts.append(text(left + side / 2, TOP + side + 44, "threads", "middle"))
    for row, (name, own) in enumerate(sorted(gains.items(), key=lambda item: -item[1][-1])):
        style, top = f'stroke="hsl({row * 360 // len(gains)} 65% 50%)" stroke-width="2"', TOP + row * ROW
        parts += [line(own, style), f'<path d="M{left + side + 30} {top}h20" {style}/>']
        parts.append(text(left + side + 58, top + 5, f"{name}, {own[-1]:.1f}x"))
    return picture(TOP + side + 54, parts)
