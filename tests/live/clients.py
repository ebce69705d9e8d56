"""Each format through its official client. A call returns the documents that the client got."""

import json

import anthropic
import httpx
import ollama
import openai

QUESTION = [{"role": "user", "content": "Why is the sky blue?"}]
OPENING = "Why is the sky blue? When sunlight"
TOKENS = 48
VOLATILE = {"id", "item_id", "call_id", "created", "created_at", "completed_at", "id_slot", "timings"}
VOLATILE |= {"total_duration", "load_duration", "prompt_eval_duration", "eval_duration"}
# These say how much of the prompt an earlier request had left in the cache.
VOLATILE |= {"cached_tokens", "cache_read_input_tokens", "input_tokens", "tokens_cached"}


def _documents(reply, stream):
    for item in reply if stream else [reply]:
        yield item.model_dump(exclude_unset=True, warnings=False)


def _openai(url):
    return openai.OpenAI(base_url=url + "/v1", api_key="none")


def chat(url, model, stream, **fields):
    fields = {"messages": QUESTION, "max_tokens": TOKENS, **fields}
    return _documents(_openai(url).chat.completions.create(model=model, temperature=0, stream=stream, **fields), stream)


def completions(url, model, stream, **fields):
    fields = {"prompt": OPENING, "max_tokens": TOKENS, **fields}
    return _documents(_openai(url).completions.create(model=model, temperature=0, stream=stream, **fields), stream)


def responses(url, model, stream, **fields):
    fields = {"input": QUESTION[0]["content"], "max_output_tokens": TOKENS, **fields}
    return _documents(_openai(url).responses.create(model=model, temperature=0, stream=stream, **fields), stream)


def messages(url, model, stream, **fields):
    fields = {"messages": QUESTION, "max_tokens": TOKENS, "extra_body": {"temperature": 0}, **fields}
    client = anthropic.Anthropic(base_url=url, api_key="none")
    return _documents(client.messages.create(model=model, stream=stream, **fields), stream)


def ollama_chat(url, model, stream, max_tokens=TOKENS, **fields):
    options = {"temperature": 0, "num_predict": max_tokens}
    return _documents(
        ollama.Client(url).chat(model, stream=stream, options=options, **{"messages": QUESTION, **fields}), stream
    )


def ollama_generate(url, model, stream, max_tokens=TOKENS, prompt=QUESTION[0]["content"]):
    options = {"temperature": 0, "num_predict": max_tokens}
    return _documents(ollama.Client(url).generate(model, prompt, stream=stream, options=options), stream)


def completion(url, model, stream, path="/completion", max_tokens=TOKENS, **fields):
    """llama-server's own routes have no client library."""
    request = {"prompt": OPENING, "n_predict": max_tokens, "temperature": 0, "stream": stream, **fields}
    with httpx.stream("POST", url + path, json=request, timeout=120) as response:
        for line in response.iter_lines():
            if not line or line.startswith(":"):  # a comment, which keeps a slow stream alive
                continue
            if error := (document := json.loads(line.removeprefix("data: "))).get("error"):
                raise RuntimeError(error)
            yield document


def infill(url, model, stream, **fields):
    return completion(url, model, stream, "/infill", input_prefix="", input_suffix="", **fields)


def stable(document):
    if isinstance(document, dict):
        return {key: stable(value) for key, value in document.items() if key not in VOLATILE}
    return list(map(stable, document)) if isinstance(document, list) else document
