"""`/metrics`. The numbers are read when they are asked for, so a request pays nothing for them."""

import time
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from starlette.responses import Response

from skillpack import __version__
from skillpack.server.http.syncs import OUTCOMES, Syncs
from skillpack.server.replies import Caller
from skillpack.server.usage import LATENCY_BOUNDS, Usage
from skillpack.snapshots import status
from skillpack.snapshots.library import Library
from skillpack.snapshots.states import Standing, snapshot_id

_SOURCE_GAUGES = {
    "up": "Whether its last sync succeeded.",
    "serving": "Whether a revision of it is served.",
    "skills": "Skills that it serves.",
    "commands": "Commands that it serves.",
    "sync_age_seconds": "Time since it was last seen to be at the served revision.",
    "sync_duration_seconds": "How long its last sync took.",
    "poll_interval_seconds": "Time between its syncs; 0 where it is pinned, built in or not polled.",
}


class Scrape(Collector):
    """The metrics as one caller may see them."""

    def __init__(self, library: Library, usage: Usage, syncs: Syncs, streams: int, caller: Caller) -> None:
        self._library, self._usage, self._syncs, self._streams, self._caller = library, usage, syncs, streams, caller
        self._snapshot = library.snapshot
        self._standings = self._snapshot.visible(None if caller.admin else caller.groups)

    def response(self) -> Response:
        registry = CollectorRegistry()
        registry.register(self)
        if self._caller.admin:
            ProcessCollector(registry=registry)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterator[Metric]:
        id = snapshot_id(standing.served for standing in self._standings)
        yield InfoMetricFamily("skillpack_build", "The release.", {"version": __version__})
        yield InfoMetricFamily("skillpack_snapshot", "The snapshot that is served.", {"snapshot": id})
        ready = status.is_ready(self._standings)
        yield GaugeMetricFamily("skillpack_ready", "Whether every source that is not optional is served.", ready)
        if self._caller.admin:
            refused = bool(self._library.settings_error)
            yield GaugeMetricFamily("skillpack_settings_refused", "Whether the last config edit was refused.", refused)
        yield from self._sources()
        auth = self._snapshot.settings.auth
        # Set against the loads that it may see, other callers' requests would tell a caller of hidden sources.
        if self._caller.admin or (len(auth.tokens) <= 1 and not auth.oidc):
            yield from self._requests()
        yield self._loads()

    def _sources(self) -> Iterator[Metric]:
        gauges = {
            name: GaugeMetricFamily(f"skillpack_source_{name}", meaning, labels=["source"])
            for name, meaning in _SOURCE_GAUGES.items()
        }
        revisions = InfoMetricFamily("skillpack_source", "The revision that it serves.", labels=["source"])
        syncs = CounterMetricFamily("skillpack_syncs", "Finished syncs.", labels=["source", "outcome"])
        for standing in self._standings:
            for name, value in self._readings(standing).items():
                if value is not None:
                    gauges[name].add_metric([standing.name], value)
            if standing.served:
                revisions.add_metric([standing.name], {"revision": standing.served.revision})
            for outcome in OUTCOMES:
                syncs.add_metric([standing.name, outcome], self._syncs.counts[standing.source.origin, outcome])
        yield from (*gauges.values(), revisions, syncs)

    def _readings(self, standing: Standing) -> dict[str, float | None]:
        source, served, synced_at = standing.source, standing.served, standing.state.synced_at
        poller = self._library.pollers.get(source.name)
        rests = source.pin or source.location.is_fixed or source.embedded
        offline = self._snapshot.settings.offline and source.location.is_remote
        return {
            "up": not standing.error and not standing.pending,
            "serving": served is not None,
            "skills": served.skills if served else 0,
            "commands": served.commands if served else 0,
            "sync_age_seconds": max(0, time.time() - synced_at) if synced_at else None,
            "sync_duration_seconds": self._syncs.seconds.get(source.origin),
            "poll_interval_seconds": poller.interval if poller and not rests and not offline else 0,
        }

    def _requests(self) -> Iterator[Metric]:
        usage = self._usage
        requests = CounterMetricFamily("skillpack_requests", "MCP requests.", labels=["method", "outcome"])
        for (method, ok), count in sorted(dict(usage.requests).items()):
            requests.add_metric([method, "ok" if ok else "error"], count)
        yield requests
        buckets = list(zip([*map(str, LATENCY_BOUNDS), "+Inf"], accumulate(usage.latencies), strict=True))
        yield HistogramMetricFamily(
            "skillpack_request_duration_seconds", "Time to answer an MCP request.", buckets, usage.total_seconds
        )
        yield GaugeMetricFamily("skillpack_open_streams", "Open notification streams.", self._streams)

    def _loads(self) -> Metric:
        """Only of what is still served: the name of a skill that has since been excluded must not show."""
        loads = CounterMetricFamily("skillpack_loads", "Skills and commands given out.", labels=["source", "skill"])
        counts = dict(self._usage.loads)
        for standing in self._standings:
            if standing.served and counts:
                manifest = self._snapshot.catalogs[standing.name].manifest
                served = {item.served_name for item in manifest.skills + manifest.commands}
                for source, name in sorted(key for key in counts if key[0] == standing.name and key[1] in served):
                    loads.add_metric([source, name], counts[source, name])
        return loads
