from signal import SIGUSR2

from jobtop.actions.save import SaveOutcome, SavePlan, SaveTarget
from tests.support.scripted import ScriptedFeed, driven, process, snapshot


class SavingFeed(ScriptedFeed):
    def plan(self, request):
        self.requests.append(request)
        return SavePlan(request.signal, (SaveTarget(request.processes[-1], "python", ("python",), "ml", 3),))

    def apply(self, plan):
        self.applied.append(plan)
        return SaveOutcome(plan.signal, (plan.targets[0].process,))


async def test_nothing_can_be_sent_until_a_signal_is_chosen_and_a_row_stands_for_its_job():
    feed = SavingFeed(snapshot(process(10, "torchrun"), process(11, ppid=10)))
    async with driven(feed) as ui:
        await ui.press("end", "C")
        await ui.wait_for("never guesses")
        assert "Send to" not in ui.text
        assert not feed.requests
        await ui.press("s", "s")
        await ui.wait_for("SIGUSR2 to 1 process")
        await ui.pilot.click("#apply")
        await ui.wait_for("SIGUSR2 was sent")
    assert [process.pid for process in feed.requests[-1].processes] == [10, 11]
    assert [plan.signal for plan in feed.applied] == [SIGUSR2]
