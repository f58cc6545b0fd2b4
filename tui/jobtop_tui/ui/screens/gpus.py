"""The GPU view."""

from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.snapshot import Snapshot
from jobtop_tui.drawing.gpus import GpusPage, gpus_heading
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.screens.text_page import TextPage
from jobtop_tui.ui.threads import in_thread
from jobtop_tui.ui.workers import start_worker

RENEW_SECONDS = 2  # a feed reads the details for a few seconds after each request


class GpusScreen(TextPage):
    def __init__(self, feed: Feed, snapshot: Snapshot, span: float | None = None) -> None:
        super().__init__()
        self._feed, self._snapshot, self._span = feed, snapshot, span
        self._no_details = "not read yet"
        self._asking = False

    def on_mount(self) -> None:
        self._renew()
        self.set_interval(RENEW_SECONDS, self._renew)

    def on_resize(self) -> None:
        self.body.reload()  # the charts grow with its height

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.reload()

    def heading(self) -> Line:
        return gpus_heading(self._snapshot)

    def lines(self, width: int) -> list[Line]:
        page = GpusPage(self._snapshot, self._feed.histories, self._no_details, width, self._span)
        return page.lines(self.size.height - 2)

    def _renew(self) -> None:
        if self.is_current and not self._asking:
            self._asking = True
            start_worker(self, self._ask)

    async def _ask(self) -> None:
        try:
            await in_thread(self._feed.want_gpu_details)
        except (BadInputError, RefusedError) as error:
            self._no_details = str(error)
            self.reload()
        finally:
            self._asking = False
