"""A small line chart as SVG."""

from collections.abc import Mapping, Sequence

COLOURS = ("#555555", "#d55e00", "#009e73", "#0072b2", "#cc79a7")
LEFT, RIGHT, TOP, BOTTOM, STEP = 70, 520, 30, 290, 2000


def lines(rates: Mapping[str, Mapping[int, float]], scopes: Sequence[int]) -> str:
    highest = (int(max(rate for series in rates.values() for rate in series.values())) // STEP + 1) * STEP

    def x(scope: int) -> int:
        return LEFT + 20 + scopes.index(scope) * (RIGHT - LEFT - 40) // (len(scopes) - 1)

    def y(rate: float) -> int:
        return round(BOTTOM - rate / highest * (BOTTOM - TOP))

    def text(left: int, top: int, label: str, anchor: str = "middle", colour: str = "#222222") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}" fill="{colour}">{label}</text>'

    parts = [text(10, 18, "Invoices a second", "start"), text((LEFT + RIGHT) // 2, BOTTOM + 42, "Scope size")]
    parts += [text(x(scope), BOTTOM + 20, f"{scope:,}") for scope in scopes]
    for rate in range(0, highest + 1, STEP):
        parts += [
            f'<path d="M{LEFT} {y(rate)}H{RIGHT}" stroke="#dddddd"/>',
            text(LEFT - 8, y(rate) + 4, f"{rate:,}", "end"),
        ]
    for row, ((name, series), colour) in enumerate(zip(rates.items(), COLOURS, strict=False)):
        points = " ".join(f"{x(scope)},{y(rate)}" for scope, rate in series.items())
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts.append(text(RIGHT + 15, TOP + 20 + 22 * row, name, "start", colour))
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="650" height="345" font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="650" height="345" fill="#ffffff"/>', *parts, "</svg>\n"])
