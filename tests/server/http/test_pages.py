"""The catalog, in headless Chromium."""

import hashlib
import re
import time

from playwright.sync_api import expect

from skillpack.server.http import passes
from tests.support.access import ADMIN, INSIDER, KEYS, OUTSIDER, PAGE, TOKENS, sign_in
from tests.support.browser import PHONE, chromium
from tests.support.product import Product, until
from tests.support.trees import skill, skills, write

MARKUP = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"
GUIDE = f"""# Review
See the [checklist](references/check%20list.md), [a peer](../peer/SKILL.md), [nothing](gone.md) and [below](#more).

| Change | Safe |
|---|:-:|
| {"wide" * 60} | yes |

```sql
{"SELECT 1; " * 40}
```
## More
"""


def test_a_person_signs_in_searches_reads_and_downloads_on_any_screen(product, host):
    awkward = (
        f"{MARKUP}\n\n[a](javascript:alert(1)) [b](JaVa&#83;cript:x) [c](data:text/html,x) [d](//{host.url[7:]}/d) "
        f"[e](/sign-out) <javascript:alert(1)> ![pixel]({host.url}/pixel.png) [![badge](x.png)]({host.url}/site)\n\n"
        '```"><script>x</script>\n{{ 7 * 7 }}\n```'
    )
    files = {
        **skills("peer", *(f"filler-{number}" for number in range(60))),
        "skills/review/SKILL.md": skill("review", GUIDE, "Check a database migration."),
        "skills/review/references/check list.md": "Locks first.",
        "skills/awkward/SKILL.md": skill("awkward", awkward, "x <b>bold</b>", "'<i>key</i>': <i>value</i>\n"),
        'skills/awkward/<b>page".html': MARKUP,
        "commands/ship.md": MARKUP,
    }
    repo = host.repo(files=skills("peer"))
    config = product.config({"poll": 0.2, "sources": [repo.url], "auth": {"tokens": TOKENS}})
    server = product.serve(config, env=KEYS)
    server.wait_for_revision(repo.commit(files, MARKUP), ADMIN)
    with chromium() as browser:
        page, requested, complaints = browser.new_page(), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(f"{server.url}/?q=database+migration")
        for token in ("wrong", f" Bearer {ADMIN} "):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            expect(page.get_by_role("alert")).to_have_count(int(token == "wrong"))
        page.locator(".cards a").first.click()
        expect(page.locator("h1")).to_have_text("review")
        expect(page.locator("main")).to_contain_text("broken-link")
        expect(page.locator("article a")).to_have_text(["checklist", "a peer", "below"])
        expect(page.locator(page.get_by_role("link", name="below").get_attribute("href"))).to_have_text("More")
        with page.expect_download() as download:
            page.get_by_role("link", name="checklist").click()
        assert (download.value.suggested_filename, download.value.path().read_text()) == (
            "check list.md",
            "Locks first.",
        )
        page.get_by_role("link", name="a peer").click()
        expect(page.locator("h1")).to_have_text("peer")

        page.get_by_role("link", name="Skills", exact=True).first.click()
        page.get_by_role("link", name="Next").click()
        expect(page.locator(".cards > li")).to_have_count(13)
        page.get_by_role("searchbox").fill("awkward")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="awkward").click()
        expect(page.locator("article")).to_contain_text(MARKUP)
        expect(page.locator("article")).to_contain_text("{{ 7 * 7 }}")
        links = [link.get_attribute("href") for link in page.locator("article a").all()]
        assert links == [f"{host.url}/pixel.png", f"{host.url}/site"]
        with page.expect_download():
            page.get_by_role("link", name='<b>page".html').click()

        page.set_viewport_size(PHONE)
        for path, words in {
            "/": "63 skills",
            '/?q="><b>x</b>': "Skills",
            "/skills/review": "Download all",
            "/skills/awkward": "<i>value</i>",
            "/skills/<b>none": "There is no skill named '<b>none'",
            "/commands": "1 command",
            "/commands/ship": MARKUP,
            "/sources": MARKUP,
            "/history": "63 added",
            "/connect": f'"url": "{server.url}/mcp"',
        }.items():
            page.goto(server.url + path)
            expect(page.locator("main")).to_contain_text(words)
            assert page.locator("script, img, b, i").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        for scheme, colour in (("light", "rgb(246, 247, 249)"), ("dark", "rgb(15, 19, 25)")):
            page.emulate_media(color_scheme=scheme)
            expect(page.locator("body")).to_have_css("background-color", colour)

        assert page.evaluate("document.cookie") == ""
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")
        assert page.goto(server.url).status == 401
    assert all(address.startswith(server.url) for address in requested)
    assert not [one for one in complaints if "Content Security Policy" in one]


def test_a_cookie_from_one_replica_opens_pages_and_downloads_on_another_and_nothing_else(product, tmp_path, request):
    files = skills("plain", "withheld") | {"skills/large/SKILL.md": skill("large", "word " * 70_000)}
    source = {"url": write(tmp_path / "team", files), "exclude": ["withheld"]}
    config = product.config({"sources": [source], "auth": {"tokens": TOKENS}})
    other = Product(tmp_path / "other")
    request.addfinalizer(other.close)
    first, second = (one.serve(config, "--stateless", env=KEYS) for one in (product, other))
    cookie = sign_in(first, INSIDER)
    value = cookie["Cookie"].partition("=")[2]
    assert INSIDER not in value

    for path in ("/", "/?page=%C2%B2", "/?page=99999999999", "/?q=%00%22*", "/files/plain", "/snapshot.tar.gz"):
        response = second.get(path, headers=cookie)
        assert response.status_code == 200, path
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert response.headers["x-content-type-options"] == "nosniff"
    assert "The text is cut here" in second.get("/skills/large", headers=cookie).text
    for path in ("/nowhere", "/files/plain?path=../withheld/SKILL.md", "/files/plain?path=/etc/passwd", "/commands/x"):
        assert second.get(path, headers=cookie | PAGE).status_code == 404
    assert "withheld" in second.get("/sources", ADMIN).text
    assert "withheld" not in second.get("/sources", headers=cookie).text

    for path in ("/mcp", "/mcp/", "/status", "/metrics"):
        assert second.get(path, headers=cookie).status_code == second.get(path, value).status_code == 401
    assert second.get("/", headers={"Cookie": f"skillpack=9{value}"}).status_code == 401
    for seconds, status in ((60, 200), (-1, 401)):
        dated = passes.for_token(hashlib.sha256(INSIDER.encode()).digest(), int(time.time()) + seconds)
        assert second.get("/", headers={"Cookie": f"skillpack={dated}"}).status_code == status

    def post(headers=None, **fields):
        return first.http.post("/sign-in", data={"token": INSIDER} | fields, headers=headers)

    for target in ("//other.example.com", "/\\other.example.com", "https://other.example.com", "/\t/x", "/a\r\nX: y"):
        assert post(next=target).headers["location"] == "/"
    assert "Secure" in post({"X-Forwarded-Proto": "https"}).headers["set-cookie"]
    assert post({"Origin": "https://other.example.com"}).status_code == 403
    assert post(token="x" * 70_000).status_code == 413


def test_a_hidden_sources_change_gives_the_history_no_row_and_no_time(product):
    common, vault = (write(product.home / name, skills(f"{name}-skill")) for name in ("common", "vault"))
    sources = [{"url": common}, {"url": vault, "groups": ["sre"]}]
    settings = {"poll": 0.2, "history": {"keep": 2}, "sources": sources, "auth": {"tokens": TOKENS}}
    server = product.serve(product.config(settings), env=KEYS)
    before = server.get("/history", OUTSIDER).text
    assert "Earliest kept" in before and not re.search(r"\d\d:\d\d UTC", before)
    for name in ("one", "two", "three"):
        write(vault, skills(name))
        until(lambda: re.search(rf"1 added</span>\s*{name}", server.get("/history", INSIDER).text))  # noqa: B023
        assert server.get("/history", OUTSIDER).text == before


def test_a_short_text_cannot_make_a_huge_page(product, tmp_path):
    bodies = {
        "links": f"[a]: https://example.com/{'a' * 10_000}\n\n" + "[a] " * 2500,
        "cells": ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n") * 8,
    }
    files = {f"{name}/SKILL.md": skill(name, f"{body}\n\nThe end.") for name, body in bodies.items()}
    server = product.serve(write(tmp_path / "in", files))
    for name in bodies:
        page = server.get(f"/skills/{name}").text
        assert "The end." in page and len(page) < 2_000_000, name
