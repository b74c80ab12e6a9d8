"""Generates text. The KV cache grows with each token, and goes when the answer is complete."""

import torch
import transformers

config = transformers.LlamaConfig(
    num_hidden_layers=4,
    hidden_size=1024,
    intermediate_size=2048,
    num_attention_heads=8,
    num_key_value_heads=8,
    vocab_size=4096,
)
model = transformers.LlamaForCausalLM(config).cuda().eval()
for _ in range(2):
    prompts = torch.randint(3, 4096, (64, 4), device="cuda")
    model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        min_new_tokens=32,
        max_new_tokens=32,
        do_sample=False,
        pad_token_id=0,
    )
