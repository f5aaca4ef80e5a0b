"""ms-swift's `megatron` command."""
