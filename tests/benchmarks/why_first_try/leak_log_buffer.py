"""A log handler writes to a buffer that is never emptied."""
import io, logging, time
log = logging.getLogger("train")
log.addHandler(logging.StreamHandler(io.StringIO()))  # culprit
log.setLevel(logging.INFO)
while True:
    log.info("batch %s", "0.123, " * 15000)
    time.sleep(0.05)
