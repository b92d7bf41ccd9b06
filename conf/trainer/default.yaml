# Any other argument of Lightning's Trainer takes a plus, such as +trainer.limit_train_batches=2.
_target_: retinalab.training.devices.TrainerFactory
max_epochs: 30
accelerator: auto
devices: 1  # for each fold; several share it by DDP
parallel_folds: auto  # folds at a time: one on each GPU, or on each group of cores where that is faster
num_nodes: 1
strategy: auto
precision: auto  # bf16 where the device has it, else fp16 on a GPU and 32 bits on a CPU; 32-true is exact
accumulate_grad_batches: 1
gradient_clip_val: null
deterministic: false
