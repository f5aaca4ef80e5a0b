"""What a Megatron Core training job holds in GPU memory, counted tensor by tensor."""
