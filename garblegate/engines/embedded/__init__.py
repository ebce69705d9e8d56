"""A model in the proxy's own process, behind the same bytes that a remote chat server would send.

`server.py` queues requests and writes the replies, `request.py` says what may be asked, and there is a file for each
engine.
"""
