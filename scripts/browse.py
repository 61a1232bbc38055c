"""Open the built site in Chromium: no page has an error, uses the network or is too wide, and search works.

python -m scripts.browse [--screenshots FOLDER]
"""

import argparse
import shutil
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from playwright.sync_api import Page, Request, sync_playwright

from scripts.site import SITE

DESKTOP, PHONE = {"width": 1400, "height": 900}, {"width": 390, "height": 800}
# No name resolves, so nothing leaves the machine. Intercepting requests instead would turn off the cache.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# The page of the first result must hold the call.
SEARCHES = {
    "confidence interval": "model.effect(",
    "prediction interval": "predict_interval(",
    "feature importance": "sensitivity(",
    "partial dependence": "model.effect(",
    "failure probability": ".probability(",
    "monotonic": "monotonic_cst",
    "random effects": "groups=",
    "cross-validation": "validation_",
    "quantile regression": 'loss="quantile"',
}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


def faults(page: Page, origin: str, screenshots: Path | None) -> list[str]:
    found = []
    page.on("pageerror", lambda error: found.append(f"{page.url}: {error}"))

    def check(request: Request) -> None:
        if not request.url.startswith((origin, "data:")):
            found.append(f"{page.url} loads {request.url}")

    page.on("request", check)
    for path in sorted(path.relative_to(SITE) for path in SITE.rglob("*.html")):
        page.goto(origin + path.as_posix())
        # Pandoc leaves a formula that it cannot convert as TeX in such a span.
        found += [f"{path}: formula {tex}" for tex in page.locator("span.math").all_inner_texts()]
        if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
            found.append(f"{path} is wider than a phone")
        if screenshots:
            page.set_viewport_size(DESKTOP)
            page.screenshot(path=screenshots / f"{'-'.join(path.with_suffix('').parts)}.png", full_page=True)
            page.set_viewport_size(PHONE)
    page.set_viewport_size(DESKTOP)
    page.goto(origin + "index.html")
    page.locator(".aa-Input").first.fill("hyperbolic cross")
    page.locator("a.search-result-link[href*='api/terms']").first.wait_for()
    for words, call in SEARCHES.items():
        page.goto(origin + "index.html")
        page.locator(".aa-Input").first.fill(words)
        page.locator("a.search-result-link").first.click()
        page.wait_for_url(lambda url: not url.endswith("/index.html"))
        if call not in page.locator("main").inner_text():
            found.append(f"a search for {words!r} leads to {page.url}, which lacks {call}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--screenshots", type=Path)
    screenshots = parser.parse_args().screenshots
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=SITE))
    Thread(target=server.serve_forever, daemon=True).start()
    with server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[OFFLINE])
        page = browser.new_page(viewport=PHONE)
        found = faults(page, f"http://127.0.0.1:{server.server_port}/", screenshots)
        server.shutdown()
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
