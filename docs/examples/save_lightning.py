"""Lightning: saves on TERM and stops. It leaks on purpose, so that you can try it.

jobtop run --save-signal TERM -- python save_lightning.py STEPS
"""

import sys
import time
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

leaked = []


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def on_train_start(self):
        print(f"starting at step {self.global_step}", flush=True)

    def training_step(self, batch):
        leaked.append(torch.ones(1 << 19))
        time.sleep(0.1)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


trainer = lightning.Trainer(
    # TERM raises an exception at the end of the step, and this saves on it.
    callbacks=ModelCheckpoint("checkpoints", save_on_exception=True),
    max_steps=int(sys.argv[1]),
    logger=False,
    enable_progress_bar=False,
)
last = max(Path("checkpoints").glob("*.ckpt"), key=lambda file: file.stat().st_mtime, default=None)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(10_000, 8)), ckpt_path=last)
