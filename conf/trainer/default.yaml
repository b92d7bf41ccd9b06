# Any other argument of Lightning's Trainer takes a plus, such as +trainer.limit_train_batches=2.
_target_: retinalab.training.devices.TrainerFactory
max_epochs: 30
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: auto  # bf16 on a GPU that has it, fp16 on others, 32-bit on a CPU
accumulate_grad_batches: 1
gradient_clip_val: null
deterministic: false
