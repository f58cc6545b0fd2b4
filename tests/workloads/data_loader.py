"""A real DataLoader or loky pool: `data_loader.py METHOD BATCHES abort|live`. Needs .ci/install-torch."""

import sys

from scenes import finish, rest


class Items:
    def __init__(self, batches):
        self.batches = batches

    def __len__(self):
        return 4 if self.batches == "persistent" else 1000

    def __getitem__(self, index):
        if self.batches == "blocked" and index:
            rest()
        return bytes(200_000) if self.batches == "large" else index


def main(method, batches, how):
    if method == "loky":
        from joblib.externals.loky import get_reusable_executor

        list(get_reusable_executor(2, timeout=1e6).map(abs, range(4)))
        finish(how)
    from torch.utils.data import DataLoader

    persistent = batches == "persistent"
    loader = DataLoader(
        Items(batches), num_workers=2, multiprocessing_context=method, persistent_workers=persistent
    )
    epoch = iter(loader)
    for _ in range(4 if persistent else 1 if batches == "blocked" else 2):
        next(epoch)
    finish(how)


if __name__ == "__main__":
    main(*sys.argv[1:])
