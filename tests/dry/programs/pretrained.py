import json

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
model = AutoModelForCausalLM.from_pretrained(NAME).cuda()
prompt = AutoTokenizer.from_pretrained(NAME)("A dry run", return_tensors="pt").to("cuda")
tokens = model.generate(**prompt, max_new_tokens=8)
with torch.no_grad():
    weights = sum(one.nbytes for one in model.parameters())
print(json.dumps({"new": tokens.shape[1] - prompt.input_ids.shape[1], "weights": weights}))
