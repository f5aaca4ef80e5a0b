# Sizes of public models, under the names that their config.json gives them. A field that the
# source does not give is left out. `also` lists models that were trained on from the same weights,
# and so have the same sizes, though maybe another context window.
sources:
  aiconfigurator: the copy of its config.json in ai-dynamo/aiconfigurator at 095f58a51
  Megatron-Bridge: its model provider in NVIDIA-NeMo/Megatron-Bridge at 31c6ae54d
  slime: scripts/models in THUDM/slime at 624b824a8
  duorou: the printed model in docs/qwen2.5vl_graph.md of acproject/duorou
models:
  Qwen/Qwen2.5-0.5B:
    source: Megatron-Bridge
    also: [Qwen2.5-0.5B-Instruct]
    config: {model_type: qwen2, num_hidden_layers: 24, hidden_size: 896, num_attention_heads: 14,
      num_key_value_heads: 2, intermediate_size: 4864, vocab_size: 151936,
      tie_word_embeddings: true}
  Qwen/Qwen2.5-1.5B:
    source: Megatron-Bridge
    also: [Qwen2.5-1.5B-Instruct, Qwen2.5-Math-1.5B, Qwen2.5-Math-1.5B-Instruct]
    config: {model_type: qwen2, num_hidden_layers: 28, hidden_size: 1536, num_attention_heads: 12,
      num_key_value_heads: 2, intermediate_size: 8960, vocab_size: 151936,
      tie_word_embeddings: true}
  Qwen/Qwen2.5-3B:
    source: Megatron-Bridge
    also: [Qwen2.5-3B-Instruct]
    config: {model_type: qwen2, num_hidden_layers: 36, hidden_size: 2048, num_attention_heads: 16,
      num_key_value_heads: 2, intermediate_size: 11008, vocab_size: 151936,
      tie_word_embeddings: true}
  Qwen/Qwen2.5-7B:
    source: Megatron-Bridge
    also: [Qwen2.5-7B-Instruct, Qwen2.5-Math-7B, Qwen2.5-Math-7B-Instruct]
    config: {model_type: qwen2, num_hidden_layers: 28, hidden_size: 3584, num_attention_heads: 28,
      num_key_value_heads: 4, intermediate_size: 18944, vocab_size: 152064,
      tie_word_embeddings: false}
  Qwen/Qwen2.5-14B:
    source: Megatron-Bridge
    also: [Qwen2.5-14B-Instruct]
    config: {model_type: qwen2, num_hidden_layers: 48, hidden_size: 5120, num_attention_heads: 40,
      num_key_value_heads: 8, intermediate_size: 13824, vocab_size: 152064,
      tie_word_embeddings: false}
  Qwen/Qwen2.5-32B:
    source: Megatron-Bridge
    also: [Qwen2.5-32B-Instruct]
    config: {model_type: qwen2, num_hidden_layers: 64, hidden_size: 5120, num_attention_heads: 40,
      num_key_value_heads: 8, intermediate_size: 27648, vocab_size: 152064,
      tie_word_embeddings: false}
  Qwen/Qwen2.5-72B:
    source: Megatron-Bridge
    also: [Qwen2.5-72B-Instruct]
    config: {model_type: qwen2, num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64,
      num_key_value_heads: 8, intermediate_size: 29568, vocab_size: 152064,
      tie_word_embeddings: false}
  Qwen/Qwen2-7B:
    source: Megatron-Bridge
    also: [Qwen2-7B-Instruct]
    config: {model_type: qwen2, num_hidden_layers: 28, hidden_size: 3584, num_attention_heads: 28,
      num_key_value_heads: 4, intermediate_size: 18944, vocab_size: 152064,
      tie_word_embeddings: false}
  Qwen/Qwen2.5-VL-7B-Instruct:
    source: duorou
    config: {model_type: qwen2_5_vl, num_hidden_layers: 28, hidden_size: 3584,
      num_attention_heads: 28, num_key_value_heads: 4, intermediate_size: 18944, vocab_size: 152064,
      tie_word_embeddings: false}
  Qwen/Qwen3-0.6B:
    source: aiconfigurator
    also: [Qwen3-0.6B-Base]
    config: {model_type: qwen3, num_hidden_layers: 28, hidden_size: 1024, num_attention_heads: 16,
      num_key_value_heads: 8, head_dim: 128, intermediate_size: 3072, vocab_size: 151936,
      tie_word_embeddings: true, max_position_embeddings: 40960}
  Qwen/Qwen3-1.7B:
    source: aiconfigurator
    also: [Qwen3-1.7B-Base]
    config: {model_type: qwen3, num_hidden_layers: 28, hidden_size: 2048, num_attention_heads: 16,
      num_key_value_heads: 8, head_dim: 128, intermediate_size: 6144, vocab_size: 151936,
      tie_word_embeddings: true, max_position_embeddings: 40960}
  Qwen/Qwen3-8B:
    source: aiconfigurator
    also: [Qwen3-8B-Base]
    config: {model_type: qwen3, num_hidden_layers: 36, hidden_size: 4096, num_attention_heads: 32,
      num_key_value_heads: 8, head_dim: 128, intermediate_size: 12288, vocab_size: 151936,
      tie_word_embeddings: false, max_position_embeddings: 40960}
  Qwen/Qwen3-4B:
    source: slime
    also: [Qwen3-4B-Base, Qwen3-4B-Instruct-2507, Qwen3-4B-Thinking-2507]
    config: {model_type: qwen3, num_hidden_layers: 36, hidden_size: 2560, num_attention_heads: 32,
      num_key_value_heads: 8, intermediate_size: 9728, vocab_size: 151936,
      tie_word_embeddings: true, head_dim: 128}
  Qwen/Qwen3-14B:
    source: slime
    also: [Qwen3-14B-Base]
    config: {model_type: qwen3, num_hidden_layers: 40, hidden_size: 5120, num_attention_heads: 40,
      num_key_value_heads: 8, intermediate_size: 17408, vocab_size: 151936,
      tie_word_embeddings: false, head_dim: 128}
  Qwen/Qwen3-32B:
    source: aiconfigurator
    config: {model_type: qwen3, num_hidden_layers: 64, hidden_size: 5120, num_attention_heads: 64,
      num_key_value_heads: 8, head_dim: 128, intermediate_size: 25600, vocab_size: 151936,
      tie_word_embeddings: false, max_position_embeddings: 40960}
  Qwen/Qwen3-30B-A3B:
    source: aiconfigurator
    also: [Qwen3-30B-A3B-Base, Qwen3-30B-A3B-Instruct-2507, Qwen3-30B-A3B-Thinking-2507]
    config: {model_type: qwen3_moe, num_hidden_layers: 48, hidden_size: 2048,
      num_attention_heads: 32, num_key_value_heads: 4, head_dim: 128, intermediate_size: 6144,
      vocab_size: 151936, tie_word_embeddings: false, max_position_embeddings: 40960,
      num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768}
  Qwen/Qwen3-235B-A22B:
    source: aiconfigurator
    also: [Qwen3-235B-A22B-Instruct-2507, Qwen3-235B-A22B-Thinking-2507]
    config: {model_type: qwen3_moe, num_hidden_layers: 94, hidden_size: 4096,
      num_attention_heads: 64, num_key_value_heads: 4, head_dim: 128, intermediate_size: 12288,
      vocab_size: 151936, tie_word_embeddings: false, max_position_embeddings: 40960,
      num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 1536}
  Qwen/Qwen3-Next-80B-A3B-Instruct:
    source: Megatron-Bridge
    also: [Qwen3-Next-80B-A3B-Thinking]
    config: {model_type: qwen3_next, num_hidden_layers: 48, hidden_size: 2048,
      num_attention_heads: 16, num_key_value_heads: 2, intermediate_size: 5120, vocab_size: 151936,
      tie_word_embeddings: false, head_dim: 256, num_experts: 512, num_experts_per_tok: 10,
      moe_intermediate_size: 512, shared_expert_intermediate_size: 512, linear_num_key_heads: 16,
      linear_num_value_heads: 32}
  Qwen/Qwen3-VL-2B-Instruct:
    source: aiconfigurator
    also: [Qwen3-VL-2B-Thinking]
    config: {model_type: qwen3_vl, num_hidden_layers: 28, hidden_size: 2048,
      num_attention_heads: 16, num_key_value_heads: 8, head_dim: 128, intermediate_size: 6144,
      vocab_size: 151936, tie_word_embeddings: true, max_position_embeddings: 262144}
  Qwen/Qwen3-VL-4B-Instruct:
    source: aiconfigurator
    also: [Qwen3-VL-4B-Thinking]
    config: {model_type: qwen3_vl, num_hidden_layers: 36, hidden_size: 2560,
      num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128, intermediate_size: 9728,
      vocab_size: 151936, tie_word_embeddings: true, max_position_embeddings: 262144}
  Qwen/Qwen3-VL-8B-Instruct:
    source: aiconfigurator
    also: [Qwen3-VL-8B-Thinking]
    config: {model_type: qwen3_vl, num_hidden_layers: 36, hidden_size: 4096,
      num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128, intermediate_size: 12288,
      vocab_size: 151936, tie_word_embeddings: false, max_position_embeddings: 262144}
  Qwen/Qwen3-VL-32B-Instruct:
    source: aiconfigurator
    also: [Qwen3-VL-32B-Thinking]
    config: {model_type: qwen3_vl, num_hidden_layers: 64, hidden_size: 5120,
      num_attention_heads: 64, num_key_value_heads: 8, head_dim: 128, intermediate_size: 25600,
      vocab_size: 151936, tie_word_embeddings: false, max_position_embeddings: 262144}
  Qwen/Qwen3-VL-30B-A3B-Instruct:
    source: aiconfigurator
    also: [Qwen3-VL-30B-A3B-Thinking]
    config: {model_type: qwen3_vl_moe, num_hidden_layers: 48, hidden_size: 2048,
      num_attention_heads: 32, num_key_value_heads: 4, head_dim: 128, intermediate_size: 6144,
      vocab_size: 151936, tie_word_embeddings: false, max_position_embeddings: 262144,
      num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768}
  Qwen/Qwen3-VL-235B-A22B-Instruct:
    source: aiconfigurator
    also: [Qwen3-VL-235B-A22B-Thinking]
    config: {model_type: qwen3_vl_moe, num_hidden_layers: 94, hidden_size: 4096,
      num_attention_heads: 64, num_key_value_heads: 4, head_dim: 128, intermediate_size: 12288,
      vocab_size: 151936, tie_word_embeddings: false, max_position_embeddings: 262144,
      num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 1536}
  Qwen/Qwen3.5-0.8B:
    source: slime
    config: {model_type: qwen3_5, num_hidden_layers: 24, hidden_size: 1024, num_attention_heads: 8,
      num_key_value_heads: 2, intermediate_size: 3584, vocab_size: 248320,
      tie_word_embeddings: true, head_dim: 256}
  Qwen/Qwen3.5-4B:
    source: slime
    config: {model_type: qwen3_5, num_hidden_layers: 32, hidden_size: 2560, num_attention_heads: 16,
      num_key_value_heads: 4, intermediate_size: 9216, vocab_size: 248320,
      tie_word_embeddings: true, head_dim: 256}
  Qwen/Qwen3.5-9B:
    source: slime
    also: [Qwen3.5-9B-Base]
    config: {model_type: qwen3_5, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 16,
      num_key_value_heads: 4, intermediate_size: 12288, vocab_size: 248320,
      tie_word_embeddings: false, head_dim: 256}
  Qwen/Qwen3.5-27B:
    source: aiconfigurator
    config: {model_type: qwen3_5, num_hidden_layers: 64, hidden_size: 5120, num_attention_heads: 24,
      num_key_value_heads: 4, head_dim: 256, intermediate_size: 17408, vocab_size: 248320,
      tie_word_embeddings: false, max_position_embeddings: 262144, linear_num_key_heads: 16,
      linear_num_value_heads: 48}
  Qwen/Qwen3.5-35B-A3B:
    source: aiconfigurator
    also: [Qwen3.5-35B-A3B-Base]
    config: {model_type: qwen3_5_moe, num_hidden_layers: 40, hidden_size: 2048,
      num_attention_heads: 16, num_key_value_heads: 2, head_dim: 256, vocab_size: 248320,
      tie_word_embeddings: false, max_position_embeddings: 262144, num_experts: 256,
      num_experts_per_tok: 8, moe_intermediate_size: 512, shared_expert_intermediate_size: 512,
      linear_num_key_heads: 16, linear_num_value_heads: 32}
  Qwen/Qwen3.5-122B-A10B:
    source: aiconfigurator
    config: {model_type: qwen3_5_moe, num_hidden_layers: 48, hidden_size: 3072,
      num_attention_heads: 32, num_key_value_heads: 2, head_dim: 256, vocab_size: 248320,
      tie_word_embeddings: false, max_position_embeddings: 262144, num_experts: 256,
      num_experts_per_tok: 8, moe_intermediate_size: 1024, shared_expert_intermediate_size: 1024,
      linear_num_key_heads: 16, linear_num_value_heads: 64}
  Qwen/Qwen3.5-397B-A17B:
    source: aiconfigurator
    config: {model_type: qwen3_5_moe, num_hidden_layers: 60, hidden_size: 4096,
      num_attention_heads: 32, num_key_value_heads: 2, head_dim: 256, vocab_size: 248320,
      tie_word_embeddings: false, max_position_embeddings: 262144, num_experts: 512,
      num_experts_per_tok: 10, moe_intermediate_size: 1024, shared_expert_intermediate_size: 1024,
      linear_num_key_heads: 16, linear_num_value_heads: 64}
  meta-llama/Meta-Llama-3-8B:
    source: Megatron-Bridge
    also: [Meta-Llama-3-8B-Instruct]
    config: {model_type: llama, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32,
      num_key_value_heads: 8, intermediate_size: 14336, tie_word_embeddings: false}
  meta-llama/Meta-Llama-3-70B:
    source: Megatron-Bridge
    also: [Meta-Llama-3-70B-Instruct]
    config: {model_type: llama, num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64,
      num_key_value_heads: 8, intermediate_size: 28672, tie_word_embeddings: false}
  meta-llama/Llama-3.1-405B:
    source: Megatron-Bridge
    also: [Llama-3.1-405B-Instruct, Meta-Llama-3.1-405B, Meta-Llama-3.1-405B-Instruct]
    config: {model_type: llama, num_hidden_layers: 126, hidden_size: 16384, num_attention_heads: 128,
      num_key_value_heads: 8, intermediate_size: 53248, tie_word_embeddings: false}
  meta-llama/Llama-3.1-8B:
    source: aiconfigurator
    also: [Llama-3.1-8B-Instruct, Meta-Llama-3.1-8B, Meta-Llama-3.1-8B-Instruct]
    config: {model_type: llama, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32,
      num_key_value_heads: 8, intermediate_size: 14336, vocab_size: 128256,
      tie_word_embeddings: false, max_position_embeddings: 131072}
  meta-llama/Llama-3.1-70B:
    source: aiconfigurator
    also: [Llama-3.1-70B-Instruct, Meta-Llama-3.1-70B, Meta-Llama-3.1-70B-Instruct]
    config: {model_type: llama, num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64,
      num_key_value_heads: 8, intermediate_size: 28672, vocab_size: 128256,
      tie_word_embeddings: false, max_position_embeddings: 131072}
  meta-llama/Llama-3.2-1B:
    source: Megatron-Bridge
    also: [Llama-3.2-1B-Instruct]
    config: {model_type: llama, num_hidden_layers: 16, hidden_size: 2048, num_attention_heads: 32,
      num_key_value_heads: 8, intermediate_size: 8192, tie_word_embeddings: true}
  meta-llama/Llama-3.2-3B-Instruct:
    source: slime
    also: [Llama-3.2-3B]
    config: {model_type: llama, num_hidden_layers: 28, hidden_size: 3072, num_attention_heads: 24,
      num_key_value_heads: 8, intermediate_size: 8192, vocab_size: 128256,
      tie_word_embeddings: true}
  deepseek-ai/DeepSeek-V3:
    source: aiconfigurator
    also: [DeepSeek-V3-Base, DeepSeek-V3-0324]
    config: {model_type: deepseek_v3, num_hidden_layers: 61, hidden_size: 7168,
      num_attention_heads: 128, num_key_value_heads: 128, intermediate_size: 18432,
      vocab_size: 129280, tie_word_embeddings: false, max_position_embeddings: 163840,
      n_routed_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048,
      n_shared_experts: 1, first_k_dense_replace: 3, q_lora_rank: 1536, kv_lora_rank: 512,
      qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128}
  deepseek-ai/DeepSeek-R1:
    source: aiconfigurator
    config: {model_type: deepseek_v3, num_hidden_layers: 61, hidden_size: 7168,
      num_attention_heads: 128, num_key_value_heads: 128, intermediate_size: 18432,
      vocab_size: 129280, tie_word_embeddings: false, max_position_embeddings: 163840,
      n_routed_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048,
      n_shared_experts: 1, first_k_dense_replace: 3, q_lora_rank: 1536, kv_lora_rank: 512,
      qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128}
  deepseek-ai/DeepSeek-V4-Flash:
    source: aiconfigurator
    config: {model_type: deepseek_v4, num_hidden_layers: 43, hidden_size: 4096,
      num_attention_heads: 64, num_key_value_heads: 1, head_dim: 512, vocab_size: 129280,
      tie_word_embeddings: false, max_position_embeddings: 1048576, n_routed_experts: 256,
      num_experts_per_tok: 6, moe_intermediate_size: 2048, n_shared_experts: 1, q_lora_rank: 1024,
      qk_rope_head_dim: 64}
  moonshotai/Moonlight-16B-A3B:
    source: slime
    also: [Moonlight-16B-A3B-Instruct]
    config: {model_type: deepseek_v3, num_hidden_layers: 27, hidden_size: 2048,
      num_attention_heads: 16, intermediate_size: 11264, vocab_size: 163840,
      tie_word_embeddings: false, n_routed_experts: 64, moe_intermediate_size: 1408,
      n_shared_experts: 2, first_k_dense_replace: 1, kv_lora_rank: 512, qk_nope_head_dim: 128,
      qk_rope_head_dim: 64, v_head_dim: 128}
  moonshotai/Kimi-K2-Instruct:
    source: aiconfigurator
    config: {model_type: kimi_k2, num_hidden_layers: 61, hidden_size: 7168, num_attention_heads: 64,
      num_key_value_heads: 64, intermediate_size: 18432, vocab_size: 163840,
      tie_word_embeddings: false, max_position_embeddings: 131072, n_routed_experts: 384,
      num_experts_per_tok: 8, moe_intermediate_size: 2048, n_shared_experts: 1,
      first_k_dense_replace: 1, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
      qk_rope_head_dim: 64, v_head_dim: 128}
  zai-org/GLM-4.5-Air:
    source: slime
    config: {model_type: glm4_moe, num_hidden_layers: 46, hidden_size: 4096,
      num_attention_heads: 96, num_key_value_heads: 8, intermediate_size: 10944, vocab_size: 151552,
      tie_word_embeddings: false, head_dim: 128, n_routed_experts: 128, moe_intermediate_size: 1408,
      n_shared_experts: 1, first_k_dense_replace: 1}
  zai-org/GLM-4.5:
    source: slime
    config: {model_type: glm4_moe, num_hidden_layers: 92, hidden_size: 5120,
      num_attention_heads: 96, num_key_value_heads: 8, intermediate_size: 12288, vocab_size: 151552,
      tie_word_embeddings: false, head_dim: 128, n_routed_experts: 160, moe_intermediate_size: 1536,
      n_shared_experts: 1, first_k_dense_replace: 3}
  zai-org/GLM-5.1:
    source: aiconfigurator
    config: {model_type: glm_moe_dsa, num_hidden_layers: 78, hidden_size: 6144,
      num_attention_heads: 64, num_key_value_heads: 64, head_dim: 64, intermediate_size: 12288,
      vocab_size: 154880, tie_word_embeddings: false, max_position_embeddings: 202752,
      n_routed_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048,
      n_shared_experts: 1, first_k_dense_replace: 3, q_lora_rank: 2048, kv_lora_rank: 512,
      qk_nope_head_dim: 192, qk_rope_head_dim: 64, v_head_dim: 256}
  MiniMaxAI/MiniMax-M2.7:
    source: aiconfigurator
    config: {model_type: minimax_m2, num_hidden_layers: 62, hidden_size: 3072,
      num_attention_heads: 48, num_key_value_heads: 8, head_dim: 128, intermediate_size: 1536,
      vocab_size: 200064, tie_word_embeddings: false, max_position_embeddings: 204800,
      num_local_experts: 256, num_experts_per_tok: 8}
  XiaomiMiMo/MiMo-7B-Base:
    source: aiconfigurator
    also: [MiMo-7B-RL]
    config: {model_type: mimo, num_hidden_layers: 36, hidden_size: 4096, num_attention_heads: 32,
      num_key_value_heads: 8, head_dim: 128, intermediate_size: 11008, vocab_size: 151680,
      tie_word_embeddings: false, max_position_embeddings: 32768}
  mistralai/Mixtral-8x7B-v0.1:
    source: aiconfigurator
    also: [Mixtral-8x7B-Instruct-v0.1]
    config: {model_type: mixtral, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32,
      num_key_value_heads: 8, intermediate_size: 14336, vocab_size: 32000,
      tie_word_embeddings: false, max_position_embeddings: 32768, num_local_experts: 8,
      num_experts_per_tok: 2}
  nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16:
    source: aiconfigurator
    also: [NVIDIA-Nemotron-3-Nano-30B-A3B-Base-BF16]
    config: {model_type: nemotron_h, num_hidden_layers: 52, hidden_size: 2688,
      num_attention_heads: 32, num_key_value_heads: 2, head_dim: 128, intermediate_size: 1856,
      vocab_size: 131072, tie_word_embeddings: false, max_position_embeddings: 262144,
      n_routed_experts: 128, num_experts_per_tok: 6, moe_intermediate_size: 1856,
      n_shared_experts: 1}
  nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-FP8:
    source: aiconfigurator
    also: [NVIDIA-Nemotron-3-Super-120B-A12B-BF16]
    config: {model_type: nemotron_h, num_hidden_layers: 88, hidden_size: 4096,
      num_attention_heads: 32, num_key_value_heads: 2, head_dim: 128, intermediate_size: 2688,
      vocab_size: 131072, tie_word_embeddings: false, max_position_embeddings: 262144,
      n_routed_experts: 512, num_experts_per_tok: 22, moe_intermediate_size: 2688,
      n_shared_experts: 1}
  openai/gpt-oss-20b:
    source: aiconfigurator
    config: {model_type: gpt_oss, num_hidden_layers: 24, hidden_size: 2880, num_attention_heads: 64,
      num_key_value_heads: 8, head_dim: 64, intermediate_size: 2880, vocab_size: 201088,
      tie_word_embeddings: false, max_position_embeddings: 131072, num_local_experts: 32,
      num_experts_per_tok: 4}
  openai/gpt-oss-120b:
    source: aiconfigurator
    config: {model_type: gpt_oss, num_hidden_layers: 36, hidden_size: 2880, num_attention_heads: 64,
      num_key_value_heads: 8, head_dim: 64, intermediate_size: 2880, vocab_size: 201088,
      tie_word_embeddings: false, max_position_embeddings: 131072, num_local_experts: 128,
      num_experts_per_tok: 4}
