"""Markdown tables of times."""


def table(heading, rows):
    lines = [heading, ["---", *["---:"] * (len(heading) - 1)], *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def shown(time):
    return f"{time:,.0f}" if time >= 100 else f"{time:.1f}"


def rewrite(path, parts):
    page = path.read_text()
    for name, text in parts.items():
        before, opening, rest = page.partition(f"<!-- {name} -->\n")
        page = before + opening + text + "\n" + rest[rest.index("<!-- end -->") :]
        print(text, end="\n\n", flush=True)
    path.write_text(page)
