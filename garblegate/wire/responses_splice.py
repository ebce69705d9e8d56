"""Makes the Responses events of a new attempt follow those that the client has been sent."""

from garblegate.wire.documents import Json, object_in

TEXT_DELTA = "response.output_text.delta"
OPENINGS = ("response.created", "response.in_progress")
PLACE = ("item_id", "output_index", "content_index")


class ResponsesSplice:
    """Text that is continued goes on in its open item. Any other item that was open is left so."""

    def __init__(self, first: Json, last: Json, continued: str) -> None:
        self._response_id = object_in(first.get("response")).get("id")
        self._sequence_number = last.get("sequence_number", -1)
        self._goes_on = bool(continued) and last.get("type") == TEXT_DELTA
        self._place = {key: last[key] for key in PLACE if key in last}
        self._index_shift = last.get("output_index", -1) + 1
        self._text = [continued]
        self._message_id: object = None
        """Of the new attempt's item that goes on with the text."""

    def __call__(self, data: Json) -> list[Json]:
        event, item = data.get("type", ""), object_in(data.get("item"))
        if self._goes_on and self._message_id is None and item.get("type") == "message":
            self._message_id = item.get("id")
            self._index_shift -= 1
        is_continued = self._message_id is not None and self._message_id in (data.get("item_id"), item.get("id"))
        if event in OPENINGS or (is_continued and event.endswith(".added")):
            return []
        if is_continued:
            self._continue_item(data)
        elif "output_index" in data:
            data["output_index"] += self._index_shift
        events = [data]
        if "response" in data:
            self._mend_response(data["response"])
            if self._goes_on and self._message_id is None:
                events.insert(0, self._close_message(data))
        for one in events:
            if "sequence_number" in data:
                one["sequence_number"] = self._sequence_number = self._sequence_number + 1
        return events

    def _close_message(self, ending: Json) -> Json:
        """The new attempt added no text, so it has no item of its own to end the open one."""
        item: Json = {"type": "message", "role": "assistant", "status": "completed"}
        item["content"] = [{"type": "output_text", "annotations": []}]
        self._mend_message(item)
        ending["response"].setdefault("output", []).insert(0, item)
        place = {key: value for key, value in self._place.items() if key == "output_index"}
        return {"type": "response.output_item.done", "item": item, **place}

    def _continue_item(self, data: Json) -> None:
        """The events that end an item give all its text again."""
        data.update((key, value) for key, value in self._place.items() if key in data)
        if data["type"] == TEXT_DELTA:
            self._text.append(data["delta"])
        elif "item" in data:
            self._mend_message(data["item"])
        elif "text" in (holder := data.get("part") or data):
            holder["text"] = "".join(self._text)

    def _mend_response(self, response: Json) -> None:
        response["id"] = self._response_id
        for item in response.get("output") or ():
            if self._message_id is not None and item.get("id") == self._message_id:
                self._mend_message(item)

    def _mend_message(self, item: Json) -> None:
        item["id"] = self._place.get("item_id")
        for part in (item.get("content") or [])[:1]:
            part["text"] = "".join(self._text)
