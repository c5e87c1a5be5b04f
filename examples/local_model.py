"""A small local language model as a predictor of Belief, with a probability for each outcome.

    behaviorbench run belief-direct --predictor examples/local_model.py:predict --limit 200 --out smol.jsonl

It needs `pip install torch transformers`, and downloads the model on its first run. The model writes nothing: each
outcome is scored by how likely the model is to open its answer with it.
"""

import copy
import json
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from behaviorbench import Example

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()


def tokens(text: str) -> torch.Tensor:
    return tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids


@torch.inference_mode()
def predict(example: Example) -> dict[str, Any]:
    outcomes = example.outcomes or ["yes", "no"]
    chat = tokenizer.apply_chat_template(example.messages, add_generation_prompt=True, tokenize=False)
    prompt = model(tokens(chat + '{"choice": "'), logits_to_keep=1)
    scores = []
    for outcome in outcomes:
        ending = tokens(json.dumps(outcome, ensure_ascii=False)[1:] + ",")
        # The model adds to the cache that it is given, so each outcome gets its own copy.
        rest = model(ending, past_key_values=copy.deepcopy(prompt.past_key_values))
        logits = torch.cat([prompt.logits[0], rest.logits[0, :-1]])
        scores.append(logits.log_softmax(-1).gather(1, ending.T).sum())
    return {"confidence": 1, "probabilities": dict(zip(outcomes, torch.stack(scores).softmax(0), strict=True))}
