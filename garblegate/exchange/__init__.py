"""One request, from the moment that it has been read to the client's last byte. No I/O.

    Router    makes the request's Route: its back ends, and the model name and headers for each
    Planner   alone decides which attempt comes next, and alone writes the Outcome
    prepare   fits the request to one back end, as an UpstreamRequest
    Attempt   sends that, passes the reply through a ReplyJudge, and returns what happened
    Writer    gives the client what the judge released, and keeps the Delivery: what has been shown

State lives in three places. What outlasts a request is on the `Backend`. What the client has been sent is in the
`Writer`. What has been tried is the planner's list of results. Everything else is made anew for each attempt.

Observing is the same pipeline, with a writer that holds nothing back and a planner that never tries again.
"""
