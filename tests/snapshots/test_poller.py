import pytest

from skillpack.snapshots.schedule import backoff
from tests.support.product import until
from tests.support.trees import skills


@pytest.mark.parametrize(
    ("interval", "serving", "delays"),
    [
        (60, True, [60, 120, 240, 300, 300]),
        (60, False, [2, 4, 8, 16, 32]),
        (3600, True, [3600] * 5),
        (1, True, [1, 2, 4, 8, 8]),
    ],
)
def test_failures_back_off_up_to_a_bound(interval, serving, delays):
    assert [backoff(interval, failures, serving=serving) for failures in range(1, 6)] == delays


def test_each_source_keeps_its_own_schedule_and_an_optional_one_holds_nothing_up(product, host):
    quick, slow = host.repo("quick", skills("a")), host.repo("slow", skills("b"))
    sources = [{"url": quick.url, "poll": 0.05}, slow.url, {"url": f"{host.url}/missing", "optional": True}]
    server = product.serve(product.config({"poll": "1h", "sources": sources}))
    slow.commit(skills("c"))
    server.wait_for_revision(quick.commit(skills("d")))
    assert server.session().names() == ["a", "b", "d"]
    until(lambda: [source["health"] for source in server.status()["sources"]] == ["ok", "ok", "failed"])
