"""Generate text with transformers. The KV cache stays on the chip, and is updated in place."""

import torch
import transformers

import tilery

# Small and seeded. For real text: AutoModelForCausalLM.from_pretrained("openai-community/gpt2").
torch.manual_seed(0)
config = transformers.GPT2Config(
    n_embd=64, n_layer=1, n_head=4, vocab_size=256, bos_token_id=0, eos_token_id=None
)
model = transformers.GPT2LMHeadModel(config).eval()
prompt = torch.tensor([list(b"Once upon a time")])

model.forward = torch.compile(model.forward, backend="tilery")
if model.config.is_encoder_decoder:  # Whisper, BART, T5: generate() calls the encoder directly
    model.get_encoder().compile(backend="tilery")
with tilery.profile() as run:
    tokens = model.generate(prompt, max_new_tokens=8, cache_implementation="static")

print(tokens[0, prompt.shape[1] :].tolist())
print(f"{run.report.cycles // 8:,} cycles a token, the prompt included")
print("complete:", run.report.complete)
