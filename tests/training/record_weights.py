"""A callback that records each process's final weights and the choices that it trained with."""

import json
from pathlib import Path

import torch
from pytorch_lightning import Callback
from torch._dynamo.utils import counters


class RecordWeights(Callback):
    def setup(self, trainer, pl_module, stage):
        # The graphs are traced as on a GPU. Generating code for them would need a compiler, and a minute.
        torch.compiler.set_stance(force_backend="aot_eager")

    def on_train_start(self, trainer, pl_module):
        self.first = weights_of(pl_module)

    def on_train_end(self, trainer, pl_module):
        record = {
            "first": self.first,
            "last": weights_of(pl_module),
            "precision": trainer.precision,
            "workers": trainer.train_dataloader.num_workers,
            "fused": trainer.optimizers[0].defaults["fused"],
            "batches_per_step": trainer.accumulate_grad_batches,
            "compiled": counters["stats"]["unique_graphs"] > 0,
        }
        Path(f"rank-{trainer.global_rank}.json").write_text(json.dumps(record))


def weights_of(module):
    return torch.cat([each.detach().flatten() for each in module.parameters()]).tolist()
