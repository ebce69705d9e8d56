"""One line that guards a client, or a model in this process."""

from typing import Any, TypeVar

from garblegate.sdk.transport import Transport
from garblegate.transports.httpx_upstream import library_of

Target = TypeVar("Target")


def protect(target: Target, **options: Any) -> Target:
    """Guards an `openai`, `anthropic` or `ollama` client in place, or wraps a `Llama` or an `LLMPipeline`."""
    kinds = {kind.__name__ for kind in type(target).__mro__}
    guarded: Any = target
    if "Llama" in kinds:
        from garblegate.sdk.llama_cpp import GuardedLlama

        guarded = GuardedLlama(target, **options)
    elif "LLMPipeline" in kinds:
        from garblegate.sdk.openvino import GuardedPipeline

        guarded = GuardedPipeline(target, **options)
    else:
        _guard_http_client(getattr(target, "_client", target), options)
    return guarded  # type: ignore[no-any-return]


def _guard_http_client(client: Any, options: dict[str, Any]) -> None:
    """The client's own transports go on doing the work, so its certificates and proxies still apply."""

    def guarded(inner: Any) -> Transport:
        return Transport(inner.inner if isinstance(inner, Transport) else inner, **options)

    try:
        library_of(client)
    except StopIteration:
        raise TypeError(f"garblegate cannot protect a {type(client).__name__}. See docs/python.md.") from None
    client._transport = guarded(client._transport)
    client._mounts = {pattern: inner and guarded(inner) for pattern, inner in client._mounts.items()}
