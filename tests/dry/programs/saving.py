"""Saves over the files in its folder in each usual way, and reads back what it saved."""

import json
import os

import huggingface_hub
import safetensors.torch
import torch
import transformers

config = transformers.GPT2Config(n_layer=1, n_embd=64, n_head=2, vocab_size=512)
model = transformers.GPT2LMHeadModel(config).cuda()
torch.save(model.state_dict(), "model.pt")
safetensors.torch.save_model(model, "model.safetensors")
model.load_state_dict(torch.load("model.pt"))
safetensors.torch.load_model(model, "model.safetensors")

rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(512, (16, 32))]
arguments = transformers.TrainingArguments(
    "out", max_steps=4, save_steps=2, save_total_limit=1, logging_steps=1, fp16=True
)
trainer = transformers.Trainer(model=model, args=arguments, train_dataset=rows)
trainer.train()
trainer.save_model()
model.push_to_hub("nobody/nothing")
huggingface_hub.upload_folder(repo_id="nobody/nothing", folder_path="out")
print(json.dumps({"steps": trainer.state.global_step, "out": sorted(os.listdir("out"))}))
