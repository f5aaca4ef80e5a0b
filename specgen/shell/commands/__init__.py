"""The trainer commands that a script starts, behind wrappers such as torchrun and srun."""
