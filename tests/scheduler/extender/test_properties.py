"""What must hold for any history of events and for any request."""

import json
import string
from collections import Counter
from decimal import Decimal

import msgspec
import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from podberth_scheduler.extender import protocol
from podberth_scheduler.extender.ledger import ASSUMED_SECONDS
from podberth_scheduler.extender.names import NameTable, hash_list, hash_names
from podberth_scheduler.kube import quantities
from podberth_scheduler.kube.api import streamed_items
from podberth_sim.controlplane import owned_by
from tests.scheduler.rig import (
    HOSTNAME,
    ZONE,
    Rig,
    decoded,
    node,
    node_sample,
    pod,
    pod_sample,
    prefers_nodes,
    prefers_pods,
    soft_taint,
    spread_over,
)

NODES, PODS = st.sampled_from("abc"), st.sampled_from("uvwxy")
APPS = st.sampled_from([{"app": "red"}, {"app": "blue"}])
KEYS = st.sampled_from([HOSTNAME, ZONE, "rack"])
WILD = st.integers(-(2**70), 2**70) | st.integers(-3, 100)
NODE_FIELDS = st.fixed_dictionaries(
    {"cpu": st.sampled_from([0, 4, 64]), "gpus": st.sampled_from([0, 2])},
    optional={"zone": st.sampled_from(["east", "west"]), "taints": st.just(soft_taint())},
)


def pod_fields(numbers):
    return st.fixed_dictionaries(
        {"cpu": st.sampled_from([None, "100m", 3]), "gpus": st.sampled_from([0, 0, 1])},
        optional={
            "labels": APPS,
            "owner": st.builds(owned_by, st.sampled_from(["Job", "ReplicaSet", "DaemonSet"]), st.just("o")),
            "affinity": st.builds(prefers_pods, APPS, KEYS, weight=numbers)
            | st.builds(prefers_nodes, KEYS, st.just("east"), weight=numbers),
            "topologySpreadConstraints": st.builds(spread_over, KEYS, APPS, maxSkew=numbers),
        },
    )


POD_FIELDS = pod_fields(st.integers(1, 100))
EVENTS = st.one_of(
    st.tuples(st.just("node"), NODES, NODE_FIELDS, st.booleans()),
    st.tuples(st.just("node_leaves"), NODES, st.booleans()),
    st.tuples(st.just("ask"), PODS, POD_FIELDS, st.sets(NODES, min_size=1)),
    st.tuples(st.just("bind"), PODS, POD_FIELDS, NODES),
    st.tuples(st.just("pod_leaves"), PODS, st.sampled_from(["deleted", "Succeeded", "unseen"])),
    st.tuples(st.sampled_from(["relist", "wait", "poll"])),
)


class History:
    """Plays events to a rig, and keeps what a fresh list would hold."""

    def __init__(self):
        self.rig, self.nodes, self.pods, self.lives = Rig(), {}, {}, Counter()

    def uid(self, name):
        return f"{name}-{self.lives[name]}"

    def node(self, name, fields, replaced):
        self.lives[name] += replaced
        self.nodes[name] = node(name, uid=self.uid(name), **fields)
        self.rig.put(self.nodes[name])

    def node_leaves(self, name, seen):
        if (item := self.nodes.pop(name, None)) and seen:
            self.rig.delete(item)
        self.lives[name] += 1

    def ask(self, name, fields, offered):
        item = pod(name, uid=self.uid(name), **fields)
        self.rig.prioritize(item, self.rig.filter(item, sorted(offered)))

    def bind(self, name, fields, on):
        self.pods[name] = pod(name, uid=self.uid(name), on=on, **fields)
        self.rig.put(self.pods[name])

    def pod_leaves(self, name, how):
        item = self.pods.pop(name, pod(name, uid=self.uid(name)))
        if how == "deleted":
            self.rig.delete(item)
        elif how != "unseen":
            self.rig.put(item | {"status": {"phase": how}})
        self.lives[name] += 1

    def relist(self):
        for store, items in ((self.rig.cache.node_store, self.nodes), (self.rig.cache.pod_store, self.pods)):
            self.rig.put(*items.values())
            store.keep_only({item["metadata"]["uid"] for item in items.values()})

    def wait(self):
        self.rig.now += ASSUMED_SECONDS
        self.rig.cache.expire()

    def poll(self):
        self.rig.poll(
            nodes=[node_sample(name, cpu="1") for name in self.nodes],
            pods=[pod_sample(name, cpu="50m") for name in self.pods],
        )


def knowledge(rig):
    """Totals by node, and how a probe's spreading and affinity would score the nodes."""
    names = sorted(rig.cache.nodes)
    totals = {name: rig.view(name)[:4] for name in names}
    fields = {
        "topologySpreadConstraints": spread_over(ZONE, {"app": "red"}),
        "affinity": prefers_pods({"app": "blue"}),
    }
    rows, probe = rig.cache.cluster.rows(names), decoded(pod("probe", labels={"app": "red"}, **fields))
    scores = (
        rig.cache.preferences.scores(probe, rows, rig.cache.preferences.default_siblings(probe))
        if names
        else {}
    )
    assert rig.cache.names.rows(hash_names(list("abc"))).tolist() == sorted(rows.tolist())
    return totals, {plugin: each.tolist() for plugin, each in scores.items()}, sorted(rig.cache.bound_by_name)


@given(st.lists(EVENTS, min_size=10, max_size=40))
def test_after_any_events_a_relist_and_the_ledgers_time_the_cache_equals_a_fresh_list(events):
    history = History()
    for name, *arguments in [*events, ("relist",), ("wait",)]:
        getattr(history, name)(*arguments)
    assert knowledge(history.rig) == knowledge(Rig(*history.nodes.values(), *history.pods.values()))
    assert (len(history.rig.cache.ledger), history.rig.metric("fallbacks_total", reason="error")) == (0, 0)


@given(
    st.dictionaries(NODES, NODE_FIELDS),
    st.lists(st.tuples(NODES, POD_FIELDS), max_size=4),
    pod_fields(st.integers(-100, 2**31 - 1)),
    st.lists(NODES | st.text(max_size=12), min_size=1, max_size=6),
    st.booleans(),
)
def test_any_valid_call_gets_a_non_empty_subset_and_integer_scores(nodes, placed, fields, offered, whole):
    rig = Rig(
        *(node(name, **each) for name, each in nodes.items()),
        *(pod(f"p{number}", on=on, **each) for number, (on, each) in enumerate(placed)),
    )
    offer = {"Nodes": {"items": list(map(node, offered))}} if whole else {"NodeNames": offered}
    kept, scores = (
        rig.http.post(verb, json={"Pod": pod("new", **fields), **offer}).json()
        for verb in ("/filter", "/prioritize")
    )
    left = [item["metadata"]["name"] for item in kept["Nodes"]["items"]] if whole else kept["NodeNames"]
    assert left
    assert set(left) | {each["Host"] for each in scores} <= set(offered)
    assert all(type(each["Score"]) is int and 0 <= each["Score"] <= 10 for each in scores)
    assert rig.metric("fallbacks_total", reason="error") == 0


@given(pod_fields(WILD))
def test_a_pod_that_no_api_server_would_admit_still_gets_an_answer_and_leaves_the_cache_unlocked(fields):
    rig = Rig(node("a", zone="east"), node("b"), pod("old", on="a", labels={"app": "red"}))
    assert rig.filter(pod("odd", **fields))
    assert len(rig.filter(pod("plain"))) == 1


BODY = msgspec.json.encode(
    {"Pod": pod("p"), "Nodes": None, "NodeNames": ["a", "node-with-a-long-name.example"]}
)
SPLICES = st.tuples(
    st.integers(0, len(BODY)) | st.integers(len(BODY) - 55, len(BODY)),
    st.integers(0, 3),
    st.binary(max_size=2)
    | st.sampled_from([b'"', b"\\", b",", b"]", b"}", b"\\u0061", b',"NodeNames":["b"]']),
)


@settings(max_examples=600)
@given(st.lists(SPLICES, max_size=3))
@example([])
def test_a_damaged_body_is_refused_or_read_as_the_standard_library_reads_it(splices):
    body = BODY
    for place, cut, added in splices:
        body = body[:place] + added + body[place + cut :]
    try:
        call = protocol.read_call(body)
    except protocol.BadRequest:
        assert body != BODY
        return
    # Bytes in fields that are skipped are not checked for being UTF-8.
    names = json.loads(body.decode(errors="replace"), strict=False)["NodeNames"]
    assert (call.names(), call.hashes.tolist()) == (names, hash_names(names).tolist())
    assert json.loads(protocol.filter_reply(call, None))["NodeNames"] == names


@settings(max_examples=60)
@given(st.lists(st.text("ab.-", max_size=20) | st.text(max_size=10), unique=True, max_size=150), st.randoms())
def test_names_are_found_by_their_hashes_as_by_a_dictionary(names, rng):
    table, known = NameTable(), {name: 3 * row for row, name in enumerate(names[::2])}
    for name, row in known.items():
        table.put(name, row)
    offered = rng.choices(names, k=len(names))
    assert table.rows(hash_names(offered)).tolist() == sorted({known[n] for n in offered if n in known})


def test_the_names_of_a_large_cluster_have_distinct_hashes():
    names = [f"ip-10-{a}-{b}-{c}.ec2.internal" for a in range(4) for b in range(250) for c in range(100)]
    assert len(np.unique(hash_list(msgspec.json.encode(names), limit=len(names)))) == len(names)


@given(
    st.lists(st.text(max_size=5) | st.just('},{"metadata":{"name":'), max_size=20),
    st.integers(1, 200),
    st.booleans(),
)
def test_a_list_streamed_in_any_pieces_gives_the_same_items(names, size, compact):
    items = [{"metadata": {"name": name}, "containers": [{"name": "a"}, {"name": "b"}]} for name in names]
    whole = {"kind": "PodMetricsList", "metadata": {}, "items": items}
    text = msgspec.json.encode(whole) if compact else json.dumps(whole, indent=1).encode()

    class Pieces:
        def chunks(self, path):
            return (text[start : start + size] for start in range(0, len(text), size))

    assert [json.loads(bytes(raw)) for raw in streamed_items(Pieces(), "/")] == items


FACTORS = {
    "": 1,
    "n": Decimal("1e-9"),
    "m": Decimal("1e-3"),
    "k": 1000,
    "Ki": 1024,
    "Gi": 2**30,
    "e3": 1000,
    "E-2": Decimal("0.01"),
}


@settings(max_examples=300)
@given(st.decimals(0, 10**6, places=4), st.sampled_from(sorted(FACTORS)), st.sampled_from(["", "+"]))
def test_a_quantity_is_its_number_times_its_suffix_rounded_up(number, suffix, sign):
    exact = number * FACTORS[suffix] * 1000
    assert exact <= quantities.thousandths(f"{sign}{number:f}{suffix}") < exact + 1


@settings(max_examples=400)
@given(st.text(string.digits + "..+-eEimnkKMGP_ ٣", max_size=8) | st.text() | st.floats() | WILD)
def test_any_quantity_is_refused_or_is_a_bounded_amount_by_both_parsers(quantity):
    amounts = []
    for parse, scale in ((quantities.thousandths, 1000), (quantities.measured, 1)):
        try:
            amounts.append(parse(quantity) / scale)
        except quantities.QuantityError:
            amounts.append(None)
    exact, rough = amounts
    assert exact is rough is None or (0 <= rough <= 2**63 and abs(exact - rough) <= 0.001 + 1e-12 * exact)
