"""Replies as models write them, chosen by the prompt so that every client gets the same one."""

import json
import random


def scripted(request):
    prompt = request.body["messages"][-1]["content"]
    draw = random.Random(prompt)
    if "amount_usdc_est" in prompt or "What next?" in prompt:
        label = draw.choice(["increase", "Increase", "decrease", "close", "hold"])
        answer = {"direction": label, "amount_usdc_est": draw.choice([0, 12.5, "$1,200", "some"])}
    else:
        label = draw.choice(["yes", "YES", "no", "up", "maybe"])
        answer = {"choice": label, "confidence": draw.choice([1, 0.4, "85%", None]), "rationale": "A {guess}."}
    text = json.dumps(answer)
    forms = [text, text, f"Well.\n\n```json\n{text}\n```", f"<think>\n\nHm.</think>{answer}", text[:-9], "No idea.", ""]
    return draw.choice(forms)
