"""Hundreds of idle cgroups cost little, and a change in any of them is still seen."""

from collections import Counter

from jobtop.sources.linux.cgroup_schedule import LINGER_SECONDS, QUIET_READS, WOKEN_SECONDS, Schedule

LEAVES = [f"/pods/{n}/main" for n in range(200)]


def crowded():
    schedule = Schedule()
    assert len(schedule.due(0, LEAVES, [], [])[0]) == 402
    return schedule


def test_idle_cgroups_take_turns_and_each_has_its_turn():
    schedule = crowded()
    ticks = [schedule.due(now, LEAVES, [], [])[0] for now in range(1, 90)]
    assert max(map(len, ticks)) == QUIET_READS
    assert set(LEAVES) <= {path for paths in ticks for path in paths}


def test_a_few_idle_cgroups_are_all_read_every_three_seconds():
    schedule = Schedule()
    reads = [now for now in range(10) if len(schedule.due(now, LEAVES[:10], [], [])[0]) == 22]
    assert reads == [0, 3, 6, 9]


def test_an_active_cgroup_is_read_at_once_and_again_when_its_figures_have_caught_up():
    schedule, leaf = crowded(), LEAVES[50]
    reads = [
        now for now in range(1, 9) if "/pods/50" in schedule.due(now, LEAVES, [leaf] * (now == 2), [])[0]
    ]
    assert reads == [2, 5]


def test_a_cgroup_whose_process_only_woke_waits_only_in_a_crowd():
    assert LEAVES[50] in crowded().due(1, LEAVES, [], LEAVES[50:52])[0]
    schedule = crowded()
    reads = Counter(
        p for now in range(1, WOKEN_SECONDS + 2) for p in schedule.due(now, LEAVES, [], LEAVES)[0]
    )
    assert {reads[leaf] for leaf in LEAVES} == {1, 2}


def test_an_emptied_cgroup_is_read_again_and_later_forgotten():
    schedule = crowded()
    ticks = {now: schedule.due(now, LEAVES[1:], [], []) for now in range(1, 2 * LINGER_SECONDS)}
    assert LEAVES[0] in ticks[4][0]
    assert {now: sorted(gone) for now, (_, gone) in ticks.items() if gone} == {
        LINGER_SECONDS + 2: ["/pods/0", LEAVES[0]]
    }
