"""What each symptom usually comes from, and what to do about it."""

NO_ANSWER = (
    "The runtime is not serving this model. If its log says `error loading model: vector`, the split weights sum to "
    "zero: check --tensor-split, and that each GPU has free memory. If it wants a key, use --config with an api_key."
)
COMPUTATION = (
    "The model computes nonsense. Most often the device cannot do the GPU offload: try the CPU (llama-server -ngl 0, "
    "Ollama num_gpu 0). If that is no better, the file is damaged: download it again."
)
LATER_TURNS = (
    "State is corrupted between turns. With several GPUs this is typical of --split-mode row while the IOMMU is on: "
    "use --split-mode layer, or turn the IOMMU off."
)
PROMPT_CACHE = (
    "Only cached prompts go wrong. Turn the prompt cache off (llama-server --no-cache-prompt), and try a KV cache "
    "that is not quantised. With several GPUs, use --split-mode layer: row split with the IOMMU on does this."
)
TEMPLATE = "This is normal for a base or a reasoning model. For any other, the chat template is probably the wrong one."
BATCHING = "Requests disturb each other in a batch. Serve one at a time (llama-server -np 1, OLLAMA_NUM_PARALLEL=1)."
PAST_WINDOW = "Longer prompts are accepted, but are past the window that the model was trained for, or are cut off."
DEFECT = "The chat template or the runtime's parser of tool calls may not match the model."
BLEMISH = "Once, it is the model's slip. If it is frequent, suspect the quantisation, the KV cache's type or a kernel."
