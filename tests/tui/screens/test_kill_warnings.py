from msgspec.structs import replace

from tests.support.scripted import driven, process, snapshot


async def test_the_dialog_says_first_that_the_kill_will_be_undone():
    async with driven(snapshot(process(101)), size=(80, 24)) as ui:
        plan = ui.feed.plan
        ui.feed.plan = lambda request: replace(plan(request), warnings=("systemd will start [b]a again.",))
        await ui.press("k")
        await ui.wait_for("SIGTERM to 1 process")
        assert ui.text.index("systemd will start [b]a again.") < ui.text.index("SIGTERM to 1 process")
