"""What each Megatron Core release accepts, checked on a Launch."""
