"""ms-swift's `megatron` and `swift` commands."""
