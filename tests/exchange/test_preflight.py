from garblegate.detectors.hooks import Plugins
from garblegate.errors import InvalidRequest
from tests.support import chat
from tests.support.scripted import play
from tests.support.texts import PROSE


def test_a_preflight_check_can_refuse_and_one_that_fails_is_passed_over(caplog):
    def refuse(request):
        raise InvalidRequest("too_curious", f"{request.model} does not answer that.")

    assert play(chat.request(), [], plugins=Plugins([], preflights=[refuse])).json["error"]["code"] == "too_curious"
    played = play(chat.request(), chat.stream(PROSE), plugins=Plugins([], preflights=[lambda request: 1 / 0]))
    assert (played.outcome.result, played.outcome.degraded) == ("served", True) and "preflight" in caplog.text


def test_those_who_bill_can_fail_a_request_that_was_not_fully_checked():
    played = play(chat.request(), chat.stream(PROSE), plugins=Plugins([lambda context: 1 / 0]), fail_when_degraded=True)
    assert (played.head.status, played.json["error"]["code"]) == (503, "coverage_degraded")
