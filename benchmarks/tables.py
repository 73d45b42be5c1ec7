"""Markdown tables of times."""


def table(heading, rows):
    lines = [heading, ["---", *["---:"] * (len(heading) - 1)], *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def shown(time):
    return f"{time:,.0f}" if time >= 100 else f"{time:.1f}"
