"""Plain texts through a `Guard`."""

from garblegate import GarbledOutput, Guard


def run(chunks, finish="stop", **options):
    guard, shown = Guard(**{"reference": False} | options), ""
    try:
        for chunk in chunks:
            shown += guard.feed(chunk)
        return shown + guard.finish(finish), None
    except GarbledOutput as cut:
        return shown, cut


def detector(read):
    return lambda context: type("Custom", (), {"name": "custom", "read": staticmethod(read)})()
