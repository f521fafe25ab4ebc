"""The channel between our processes."""

import io
import os
from array import array
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.backends.job import Progress
from testbed.core.crossings import Crossing, CrossingTable
from testbed.core.errors import BadInput, LabFailure
from testbed.core.measurement import Measurement, PortCounts
from testbed.linux.agent.flow_trackers import FlowKey
from testbed.system.channel import Channel


def encoded(messages, piece=1 << 20):
    wire = io.BytesIO()
    channel = Channel(None, lambda data: wire.write(data[:piece]))
    assert all(map(channel.send, messages))
    return wire.getvalue()


def received(data, piece=1 << 20, **options):
    wire = io.BytesIO(data)
    return list(Channel(lambda size: wire.read(min(size, piece)), None, **options))


@given(st.lists(st.binary() | st.dictionaries(st.text(), st.integers())), st.integers(1, 50))
def test_messages_survive_being_cut_anywhere(messages, piece):
    assert received(encoded(messages, piece), piece) == messages


@given(st.integers(1, 20))
def test_a_peer_that_dies_within_a_message_loses_only_that_one(missing):
    assert received(encoded(["whole", "cut short" * 3])[:-missing]) == ["whole"]


def test_our_records_and_errors_are_data():
    progress, error = received(encoded([Progress("running", 0.5), BadInput("no")]))
    assert (progress, type(error), str(error)) == (Progress("running", 0.5), BadInput, "no")


def test_only_a_trusted_peer_may_send_code():
    assert received(encoded([os.getpid]), trusted=True) == [os.getpid]
    with pytest.raises(LabFailure, match="getpid, which is not data"):
        received(encoded([os.getpid]))


def test_a_peer_cannot_change_one_of_our_classes():
    # Takes the class, and gives it the state (None, {"has_measured": 1}).
    body = b"ctestbed.backends.job\nProgress\n(N(Vhas_measured\nI1\ndtb."
    received(len(body).to_bytes(8) + body)
    assert Progress("loading").has_measured is False


def test_a_measurement_is_data():
    port = PortCounts(drops=Counter(buffer=1), pause_edges_ps=array("q", [1, 2]))
    crossing = Crossing("h1", "h2", "s:h1", "s:h2", 3, 26, False, True, 7)
    sent = [
        Measurement(ports={"s:h2": port}, crossings=CrossingTable.of([crossing])),
        FlowKey("h1", "h2", 0, 7),
    ]
    assert received(encoded(sent)) == sent


def test_sending_to_a_peer_that_has_gone_says_so():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb", buffering=0) as pipe:
        assert not Channel(None, pipe.write).send("anyone?")
