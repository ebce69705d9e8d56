"""What each symptom usually comes from, and what to do about it. A cause is named only if it fits what was seen."""

from garblegate.backends.health import Check
from garblegate.backends.keys import REFUSALS

NOT_LISTENING = "Nothing answers at this address. Start the runtime, or check its host and port."
HANGING = "The runtime takes the connection and does not answer. It may be loading a model, or need a restart."
WANTS_A_KEY = "The runtime wants a key, or another one. Give it as api_key under [[backends]] in the settings."
NO_SUCH_MODEL = "The runtime does not take this request for this model. Check the model's name."
RUNTIME_ERROR = "The runtime reports an error of its own. Its log will say which."
SPLIT_WEIGHTS = "The split weights sum to zero: check --tensor-split, and that each GPU has free memory."

DAMAGED_FILE = "The file is probably damaged: download it again."
TRY_THE_CPU = (
    "If it runs on a GPU, try the CPU (llama-server -ngl 0, Ollama num_gpu 0). If it is no better there, the file is "
    "damaged: download it again."
)
LATER_TURNS = (
    "State is corrupted between turns. With several GPUs this is typical of --split-mode row while the IOMMU is on: "
    "use --split-mode layer, or turn the IOMMU off."
)
PROMPT_CACHE = (
    "Only cached prompts go wrong. Turn the prompt cache off (llama-server --no-cache-prompt), and try a KV cache "
    "that is not quantised."
)
SAMPLING = (
    "Its short, greedy answers are good, and its longer, sampled ones are not. If a lower temperature does not help, "
    "compare it with a trusted run, using --against."
)
TEMPLATE = "This is normal for a base or a reasoning model. For any other, the chat template is probably the wrong one."
OTHER_TRADE = (
    "This is normal for a classifier, an OCR model or the like. A chat model that answers so is damaged, or has the "
    "wrong chat template."
)
BATCHING = "Requests disturb each other in a batch. Serve one at a time (llama-server -np 1, OLLAMA_NUM_PARALLEL=1)."
KERNELS = (
    "A token is computed differently when it is generated than when it is in a prompt. Turn flash attention off, use "
    "a KV cache that is not quantised, and update the runtime."
)
LONG_PROMPTS = (
    "It loses its way in a long prompt. Check the rope settings, use a KV cache that is not quantised, and try a "
    "smaller batch."
)
GPU = "The GPU computes something else than the CPU. Update the driver and the runtime, or turn flash attention off."
SILENT_DAMAGE = (
    "If both runs have the same weights in the same quantisation, this one is damaged. Compare the files' checksums, "
    "the rope settings and the KV cache's type, and if it runs on a GPU, try the CPU."
)
PAST_WINDOW = "Longer prompts are accepted, but are past the window that the model was trained for, or are cut off."

DRIFT = (
    "Its probabilities have moved since garblegate first saw it. Undo what changed in its file or its settings. If the "
    "change was meant, send garblegate SIGHUP or restart it."
)
DEFECT = "The chat template or the runtime's parser of tool calls may not match the model."
BLEMISH = "Once, it is the model's slip. If it is frequent, suspect the quantisation, the KV cache's type or a kernel."
STOP_TOKENS = "The chat template or the stop tokens probably do not match the model."
ONE_PROMPT = "The back end knew an answer in this same conversation, so the model lost its way on this one prompt."
UNSOUND = "The back end then failed a simple question in this same conversation. Run garblegate doctor on it."
NOT_KNOWN = "It was not known at the time. If this happens on other prompts too, run garblegate doctor on the back end."


def of_nonsense(is_flood: bool, is_on_a_gpu: bool | None = None) -> str:
    what = "The model's numbers have probably become NaN." if is_flood else "The model computes nonsense."
    return f"{what} {DAMAGED_FILE if is_on_a_gpu is False else TRY_THE_CPU}"


def of_check(check: Check, is_on_a_gpu: bool | None = None) -> str:
    """For one that was not passed."""
    if check.verdict in ("failed", "wrong"):
        return LATER_TURNS if check.turn > 1 else of_nonsense(check.is_flood, is_on_a_gpu)
    return of_status(check.status, check.detail)


def of_status(status: int, said: str) -> str:
    """0 stands for no reply."""
    if "error loading model: vector" in said:
        return SPLIT_WEIGHTS
    if not status and "HTTP" in said:
        return RUNTIME_ERROR
    if not status:
        return HANGING if "did not answer" in said else NOT_LISTENING
    if status in REFUSALS:
        return WANTS_A_KEY
    return RUNTIME_ERROR if status >= 500 else NO_SUCH_MODEL
