import time

import pytest
from msgspec.structs import replace

from jobtop.remote import protocol
from jobtop.remote.connection import ConnectionLostError
from jobtop.remote.host import Host
from jobtop.remote.summary import JobOnHost, Summary
from jobtop.remote.transports import Transport
from jobtop.snapshot import Forecast
from jobtop.units import GIB
from jobtop_tui.drawing.hosts_overview import Overview
from jobtop_tui.drawing.styled_text import text_of

HEALTHY = Summary(500, 38.0, 212 * GIB, 503 * GIB, 8, 571 * GIB, 640 * GIB, 97.0)


def host(name, age=0, **fields):
    made = Host(name, Transport(list), protocol.Start())
    made.summary, made.last_tick = replace(HEALTHY, **fields), time.monotonic() - age
    made.age = lambda: age or None
    return made


def leaking(name, seconds):
    findings = (("oom-soon", "train.py grows"),)
    return host(
        name, oom=Forecast(seconds, seconds, None), oom_limit="GPU3", findings=findings, finding_count=3
    )


def lines(overview, width=120, height=30):
    return [text_of(line) for line in overview.draw(width, height)]


def test_the_worst_come_first_and_the_rest_keep_their_order():
    hosts = [host("z"), host("a"), host("old", age=90), leaking("late", 3000), leaking("soon", 840)]
    hosts.append(host("untidy", findings=(("zombies", "a zombie"),), finding_count=1))
    overview = Overview(hosts, None, read_only=False)
    assert [each.name for each in overview.order] == ["soon", "late", "untidy", "old", "z", "a"]
    header, _, soon, _, _, old, *_ = lines(overview)
    assert "6 hosts  2 in danger  1 with findings  1 not answering" in header
    assert soon.split()[1:] == [
        *("212/503G", "571/640G", "38", "97", "~14m", "GPU", "!", "+2", "train.py", "grows")
    ]
    assert old.endswith("90s old, slow")


def test_the_cursor_follows_its_host_when_the_order_changes():
    hosts = [host("a"), host("b"), host("c")]
    overview = Overview(hosts, None, read_only=False)
    overview.move(1)
    hosts[2].fault = ConnectionLostError("down", "refused")
    overview.update()
    assert (overview.order[1].name, overview.chosen.name) == ("a", "b")


def test_a_total_leaves_out_old_data_and_says_so():
    shares = (JobOnHost("slurm:7", "train", 9, 40 * GIB, limit=64 * GIB),)
    hosts = [host("a", shares=shares), host("b", shares=shares), host("c", age=90, shares=shares)]
    assert "slurm:7 train  on 2 of 3 hosts  80/128G" in lines(Overview(hosts, "slurm:7", False))[1]


def test_text_from_a_host_cannot_act_on_the_terminal():
    evil = "\x1b]0;x\x07"
    made = host(
        "a",
        findings=((evil, evil),),
        finding_count=1,
        ending=evil,
        shares=(JobOnHost(evil, evil + "n", 1, 1),),
    )
    made.version = made.banner = evil
    assert all(line.isprintable() for line in lines(Overview([made], evil, False)))


@pytest.mark.parametrize("size", [(80, 24), (20, 5), (12, 1), (300, 90)])
def test_the_last_of_many_hosts_can_be_reached_at_any_size(size):
    overview = Overview([host(f"n{n}") for n in range(200)], None, read_only=False)
    overview.move(1000)
    assert any("n199" in line for line in lines(overview, *size)[2:])
