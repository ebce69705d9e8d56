"""All I/O with back ends: the drivers that carry out the core's steps, and the HTTP clients under them.

`asynchronous.py` is the driver for asyncio, and `blocking.py` the one for a plain thread. Each reaches a back end
through the small interface in `upstream.py`, which `aiohttp_upstream.py` implements for the proxy and
`httpx_upstream.py` for the SDKs. `jobs.py` runs detectors' slow work.
"""
