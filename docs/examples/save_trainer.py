"""The Hugging Face Trainer: saves on TERM and stops. It leaks on purpose, so that you can try it.

jobtop run --save-signal TERM -- python save_trainer.py STEPS
"""

import sys
import time

import torch
from transformers import Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

leaked = []


class Model(torch.nn.Linear):
    def forward(self, features):
        leaked.append(torch.ones(1 << 18))
        time.sleep(0.1)
        return {"loss": super().forward(features).square().mean()}


class FirstStep(TrainerCallback):
    def on_train_begin(self, args, state, control, **_):
        print(f"starting at step {state.global_step}", flush=True)


arguments = TrainingArguments(
    "checkpoints",
    enable_jit_checkpoint=True,  # it saves 3 s and one step after TERM
    max_steps=int(sys.argv[1]),
    disable_tqdm=True,
    report_to="none",
)
data = [{"features": row} for row in torch.randn(10_000, 8)]
trainer = Trainer(Model(8, 1), arguments, train_dataset=data, callbacks=[FirstStep])
trainer.train(resume_from_checkpoint=get_last_checkpoint("checkpoints"))
