"""The page in a real browser."""

import asyncio
import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from broadstreet.areas.cluster_detector import ClusterDetector
from broadstreet.core.timestamps import format_time
from broadstreet.kafka import clients
from broadstreet.kafka.topics import ensure_topics
from broadstreet_models.rules import DAY_S
from tests.support.areas import (
    MIDTOWN,
    NOON,
    DirectAggregator,
    aggregate_posts,
    make_baseline_posts,
    make_feature,
    make_posts,
    save_polygons,
)
from tests.support.clusters import make_background, make_group
from tests.support.web import launch_chromium, run_server

MARKUP = "<img src=x onerror=alert(1)><b>&amp;\"'"

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """Opens a page. The test fails on a script error or a Content Security Policy violation."""
    pages, errors = [], []

    def open_page(url, **options):
        page = browser.new_page(**{"viewport": {"width": 1440, "height": 900}, **options})
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        pages.append(page)
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


def to_record(post):
    lat, lon = post["at"]
    fields = {"id": post["id"], "user": post["user"], "sick": post["sick"], "lat": lat, "lon": lon}
    return fields | {"time": format_time(post["time"])}


async def produce(settings, **records_by_topic):
    await ensure_topics(settings)
    async with clients.open_producer(settings) as producer:
        for topic, records in records_by_topic.items():
            for record in records:
                await producer.send(settings.topic(topic), json.dumps(record).encode(), b"key")


async def read_first_outbreak(settings):
    topic = settings.topic("outbreaks")
    async with clients.open_consumer(settings, topic, auto_offset_reset="earliest") as consumer:
        return json.loads((await asyncio.wait_for(consumer.getone(), 20)).value)


def run_in_thread(coroutine):
    """Run `coroutine` in another thread, because Playwright owns this thread's event loop."""
    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, coroutine).result()


@pytest.fixture
def worker(cli, settings):
    """A worker that is given an outbreak, and one exposed user whose id is `MARKUP`."""
    bystander = make_posts(1, time=NOON + 60)[0] | {"user": MARKUP}
    posts = [*make_baseline_posts(8), *make_posts(100, 25), bystander]
    follows = [{"user": MARKUP, "friend": "u0"}]
    run_in_thread(produce(settings, follows=follows, tweets=map(to_record, posts)))
    worker = cli.start("worker", settings=settings)
    worker.wait_for("The page is at")
    return worker


@pytest.fixture
def page(worker, open_page, settings):
    """The page of `worker`, once it shows the outbreak."""
    page = open_page(f"http://{settings.http}/")
    expect(page.locator("#frame-summary")).to_contain_text("101 posts, 25 sick", timeout=90_000)
    return page


def test_posts_reach_every_part_of_the_page_and_markup_stays_text(page, cli, settings):
    expect(page.locator("#clock")).to_have_text("18 May 2010, 12:01 UTC")
    expect(page.locator("#state")).to_have_text("Up to date")
    expect(page.locator("#health")).to_contain_text("Posts901")
    expect(page.locator("#alarms li")).to_contain_text(["25 sick posts"])
    assert run_in_thread(read_first_outbreak(settings))["day"] == "2010-05-18"
    page.locator("#alerts button", has_text=MARKUP).first.click()
    expect(page.locator("#risk .name")).to_have_text(MARKUP)
    expect(page.locator("#risk dd")).to_have_text(["25", "25", "25", "1", "0"])
    expect(page.locator("#risk")).to_contain_text("1 friend")
    expect(page.locator("#risk")).to_contain_text("25 encounters within 1 h, until 19 May, 12:01")

    for user, expected_text in [
        ("u0", "Reported sick"),
        (MARKUP + "?", "Nothing is stored"),
        (MARKUP, "chance"),
    ]:
        page.fill("#user", user)
        page.press("#user", "Enter")
        expect(page.locator("#risk")).to_contain_text(expected_text)
        expect(page.locator("#risk .name")).to_have_text(user)
    assert page.locator("main img").count() == 0
    assert all(requested.startswith(f"http://{settings.http}/") for requested in page.requested)

    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("() => document.documentElement.scrollWidth") == 340

    cli("forget", MARKUP, settings=settings)
    expect(page.locator("#alerts button", has_text=MARKUP)).to_have_count(0)
    expect(page.locator("#risk")).to_contain_text("Nothing is stored")
    expect(page.locator("#risk .level")).to_have_count(0)


def test_a_frozen_worker_is_reported_at_any_scroll_position(page, worker):
    expect(page.locator("#state")).to_have_text("Up to date")
    expect(page.locator("#alerts button").first).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 700})
    page.locator("footer").scroll_into_view_if_needed()
    alerts = page.locator("#alerts").inner_text()

    worker.signal(signal.SIGSTOP)
    expect(page.locator("#stale")).to_contain_text("Data is stale since")
    expect(page.locator("#stale")).to_be_in_viewport()
    expect(page.locator("#state")).to_have_text("Stale")
    assert page.locator("#alerts").inner_text() == alerts
    expect(page.locator("#frame-summary")).to_contain_text("101 posts, 25 sick")

    worker.signal(signal.SIGCONT)
    expect(page.locator("#state")).to_have_text("Up to date", timeout=60_000)
    expect(page.locator("#stale")).to_be_hidden()


def test_keyboard_focus_survives_new_alerts(page, settings):
    def produce_visitors(count, name, delay_s):
        posts = make_posts(count, time=NOON + delay_s, name=name)
        run_in_thread(produce(settings, tweets=map(to_record, posts)))
        expect(page.locator("#alerts button").first).to_contain_text(name)

    expect(page.locator("#alerts button").first).to_contain_text(MARKUP)
    page.locator("#user").focus()
    for key in ("Tab", "Tab", "ArrowDown", "Home"):
        page.keyboard.press(key)
    focused = page.locator("#alerts button:focus")
    expect(focused).to_contain_text(MARKUP)
    produce_visitors(3, "second", 120)
    expect(focused).to_contain_text(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#risk .name")).to_have_text(MARKUP)

    produce_visitors(60, "third", 180)  # more than the list holds, so the focused row is removed
    expect(focused).to_contain_text("third")
    for _ in range(2):
        page.keyboard.press("Shift+Tab")
    expect(page.locator("#user")).to_be_focused()


def test_the_address_restores_the_day_the_selection_and_the_scale(open_page, store):
    busy_day = make_posts(2000, 400)
    aggregate_posts(DirectAggregator(store.settings, store), make_baseline_posts(8) + busy_day)
    with run_server(store.settings) as url:
        page = open_page(url)
        expect(page.locator("#frame-title")).to_have_text("Tuesday, 18 May 2010")
        page.locator("#time").press("ArrowLeft")
        expect(page.locator("#frame-title")).to_have_text("Monday, 17 May 2010")
        page.locator("#area").select_option(index=1)
        expect(page.locator("#detail-note")).to_contain_text("17 May: 6 observed")
        expect(page).to_have_url(re.compile("#day=2010-05-17&area="))

        restored = open_page(page.url)
        expect(restored.locator("#detail-note")).to_contain_text("17 May: 6 observed")
        for selector in ("#frame-title", "#legend", "#detail-title"):
            assert restored.locator(selector).inner_text() == page.locator(selector).inner_text()


def test_a_selected_cluster_is_marked_and_charted(open_page, store):
    posts = make_background(range(16)) + make_group(20, 20, 14) + make_group(20, 20, 15)
    aggregator, now = DirectAggregator(store.settings, store), NOON + 15 * DAY_S
    aggregate_posts(aggregator, posts, now)
    ClusterDetector(store.settings, store, aggregator.layout).scan_days(now, lambda *_: None, True)
    with run_server(store.settings) as url:
        page = open_page(url)
        page.locator("#clusters button", has_text="Williamsburg").press("Enter")
        expect(page.locator("#clusters [aria-current=true]")).to_contain_text("1 Jun to 2 Jun")
        expect(page.locator("#detail-note")).to_contain_text(re.compile("2 Jun: 2[05] observed"))
        expect(page.locator(".cluster-name")).to_have_text("Williamsburg")
        expect(page.locator(".place").first).to_be_attached()
        expect(page.locator(".leaflet-water-pane path")).to_have_attribute("d", re.compile("z.+z"))

        page.locator("#syndrome").select_option("gastrointestinal")
        expect(page.locator("#clusters")).to_have_text("No significant cluster.")
        expect(page).to_have_url(re.compile("syndrome=gastrointestinal"))


def test_the_map_plays_through_days_and_hours(open_page, store):
    aggregate_posts(
        DirectAggregator(store.settings, store), make_baseline_posts(2) + make_posts(100, 25)
    )
    with run_server(store.settings) as url:
        page = open_page(url)
        title = page.locator("#frame-title")
        expect(title).to_have_text("Tuesday, 18 May 2010")
        page.locator("#time").fill("0")
        expect(title).to_have_text("Sunday, 16 May 2010")
        page.get_by_label("Play").click()
        expect(title).to_have_text("Tuesday, 18 May 2010")
        page.locator("#time").fill("1")
        page.get_by_text("Hours").click()
        expect(title).to_have_text("Monday, 17 May 2010, 12:00")
        page.locator("#map").hover()
        expect(page.locator(".leaflet-tooltip")).to_contain_text("100 posts")
        page.locator("#time").press("ArrowRight")
        expect(page.locator("#frame-summary")).to_contain_text("no 1 km square has five people")


def test_polygons_are_labelled_as_text_behind_a_token_with_no_users(open_page, store, tmp_path):
    lat, lon = MIDTOWN
    midtown = make_feature(lon - 0.01, lat - 0.01, lon + 0.01, lat + 0.01, name=MARKUP)
    token, areas = "sixteen characters", save_polygons(tmp_path, midtown)
    settings = store.settings.replace(areas=areas, aggregate_only=True, token=token)
    aggregate_posts(DirectAggregator(settings, store), make_baseline_posts(8) + make_posts(100, 25))
    with run_server(settings) as url:
        page = open_page(url, http_credentials={"username": "", "password": token})
        page.locator("#alarms button", has_text=MARKUP).click()
        expect(page.locator("#detail-title")).to_have_text(MARKUP)
        page.locator("#measure").get_by_text("Sickness").click()
        expect(page.locator("#legend")).to_contain_text("Share sick")
        page.locator("#map").hover()
        expect(page.locator(".leaflet-tooltip strong")).to_have_text(MARKUP)
        assert page.locator("main img, #alerts, #lookup").count() == 0


def test_tiles_come_from_the_operators_server(open_page, redis_settings):
    tile_requested = threading.Event()

    class TileHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            tile_requested.set()
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), TileHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        template = f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png"
        with run_server(redis_settings.replace(tiles=template)) as url:
            expect(open_page(url).locator("#map")).to_contain_text("Tiles: 127.0.0.1")
            assert tile_requested.wait(20)
        server.shutdown()
