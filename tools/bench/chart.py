"""Draws each peer's cost as a multiple of modelhook's, on a logarithmic scale, as SVG."""

from math import log

WIDTH, LABELS, ROW, TOP = 860, 200, 26, 92
LEAST, MOST = 0.7, 150
TICKS = [1, 2, 5, 10, 20, 50, 100]
# Each peer has its own shape as well as its own colour.
MARKS = [
    ("#d55e00", "m0-6 6 11h-12z"),
    ("#cc79a7", "m-5-5h10v10h-10z"),
    ("#009e73", "m0-7 7 7-7 7-7-7z"),
    ("#e69f00", "m0 6 6-11h-12z"),
    ("#555555", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"),
]


def x_of(ratio):
    share = log(min(max(ratio, LEAST), MOST) / LEAST) / log(MOST / LEAST)
    return round(LABELS + share * (WIDTH - LABELS - 20), 1)


def text(x, y, words, more=""):
    return f'<text x="{x}" y="{y}" {more}>{words}</text>'


def line(x1, y1, x2, y2, colour, width=1):
    return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="{width}"/>'


def mark(number, x, y):
    colour, shape = MARKS[number]
    return f'<path d="M{x} {y}{shape}" fill="{colour}" stroke="#fff" stroke-width=".7"/>'


def draw(panels):
    """`panels` holds ratios by title, job and peer."""
    title = "CPU time as a multiple of modelhook's (further right costs more)"
    shapes, y = [text(16, 28, title, 'font-size="17" font-weight="bold"')], TOP
    for name, rows in panels.items():
        bottom = y + ROW * len(rows) + 14
        shapes.append(text(16, y, name, 'font-size="15" font-weight="bold"'))
        for tick in TICKS:
            colour, width, words = ("#0072b2", 3, "modelhook") if tick == 1 else ("#ddd", 1, f"{tick}x")
            shapes.append(line(x_of(tick), y + 8, x_of(tick), bottom, colour, width))
            shapes.append(text(x_of(tick), y, words, 'text-anchor="middle"'))
        for job, ratios in rows.items():
            y += ROW
            shapes += [text(16, y + 4, job), line(LABELS, y, WIDTH - 20, y, "#eee")]
            shapes += [mark(n, x_of(each), y + 2 * n - 4) for n, each in enumerate(ratios.values())]
        y = bottom + 36
    for n, peer in enumerate(ratios):
        shapes += [mark(n, 24 + 120 * n, 52), text(36 + 120 * n, 56, peer)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y - 20}" role="img" '
        f'font-family="sans-serif" font-size="13" fill="#222">\n<title>{title}</title>\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
