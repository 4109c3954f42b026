"""Turns page.txt, a title and then a paragraph a line, into public/index.html."""

import html
from pathlib import Path

title, *paragraphs = map(html.escape, Path("page.txt").read_text().splitlines())
body = "".join(f"<p>{paragraph}</p>\n" for paragraph in paragraphs)
Path("public").mkdir(exist_ok=True)
Path("public/index.html").write_text(f"<!doctype html>\n<title>{title}</title>\n<h1>{title}</h1>\n{body}")
print("wrote public/index.html")
