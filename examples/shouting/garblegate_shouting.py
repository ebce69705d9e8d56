from functools import partial

from garblegate.detectors import Context, DetectorFactory, Finding, Options, Text, hookimpl


class Shouting:
    name = "shouting"

    def __init__(self, context: Context, limit: int = 96) -> None:
        self.limit = limit
        self.invited = "capital letters" in context.prompt
        self.onset = 0

    def read(self, text: Text) -> Finding | None:
        if self.invited or any(map(str.islower, text.block)) or not text.recent[-32:].isupper():
            self.onset = text.end
            return None
        return Finding("shouting", "is all in capitals", self.onset, (text.end - self.onset) / self.limit)


@hookimpl
def garblegate_detector(options: Options) -> DetectorFactory:
    return partial(Shouting, **options)
