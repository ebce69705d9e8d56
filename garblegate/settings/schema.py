"""Every setting, and its default."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, SecretStr, model_validator

from garblegate.adapters.runtime import Repair
from garblegate.engines.reference import DEFAULT_REFERENCE, EngineName
from garblegate.exchange.policy import Mode, Policy

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Sensitivity = Annotated[float, Field(gt=0, le=10)]
Secret = Annotated[SecretStr, Field(min_length=8)]
RuntimeName = Literal[
    "auto",
    "llama-server",
    "llama-swap",
    "llama-cpp-python",
    "koboldcpp",
    "ollama",
    "vllm",
    "lm-studio",
    "ovms",
    "openai",
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class BackendSettings(Section):
    name: str | None = None
    url: str | None = None
    model: str | None = None
    runtime: RuntimeName = "auto"
    api_key: SecretStr | None = None
    models: dict[str, str] = {}
    context_window: PositiveInt | None = None
    trained_window: PositiveInt | None = None
    engine: Literal["openvino", "llama-cpp"] = "openvino"
    device: str = "CPU"
    fall_back: bool = True
    check: bool = True
    load_options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.url is None) == (self.model is None):
            raise ValueError("give either a url, or a model to run here (`models` maps the names of a url's models)")
        return self


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=8484, ge=0, le=65535)
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    token: Secret | None = None
    client_keys: list[Secret] = []
    log_format: Literal["text", "json"] = "text"
    outcome_log: Path | None = None
    shutdown_timeout: Seconds = 30
    shared_health: SecretStr | None = None


class DetectorSettings(Section):
    reference: bool = True
    reference_model: str = DEFAULT_REFERENCE
    engine: EngineName = "auto"
    sensitivity: Sensitivity = 1.0
    disable: list[str] = []
    options: dict[str, dict[str, Any]] = {}


class SharedPolicy(Section):
    """The part of the policy that can also be set for one model."""

    mode: Mode = Policy.mode
    health_checks: bool = Policy.health_checks
    repairs: list[Repair] = list(Policy.repairs)
    healing: bool = Policy.healing
    continuation: bool = Policy.continuation
    cut_withheld: bool = Policy.cut_withheld
    fail_when_degraded: bool = Policy.fail_when_degraded
    patience: Seconds = Policy.patience
    stall: Seconds = Policy.stall


class PolicySettings(SharedPolicy):
    keep_alive: Seconds = Policy.keep_alive


class ModelSettings(SharedPolicy):
    """Only the keys that are given count."""

    context_window: PositiveInt | None = None
    trained_window: PositiveInt | None = None
    sensitivity: Sensitivity | None = None


class Settings(Section):
    server: ServerSettings = ServerSettings()
    backends: list[BackendSettings] = []
    detectors: DetectorSettings = DetectorSettings()
    policy: PolicySettings = PolicySettings()
    models: dict[str, ModelSettings] = {}
