import io, logging, time
def run_trial(n):
    log = logging.getLogger("sweep")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler(io.StringIO()))  # culprit: logger.handlers
    log.info("trial %d: %s", n, "w" * 8000)
for n in range(10**6):
    run_trial(n)
    time.sleep(0.1)
