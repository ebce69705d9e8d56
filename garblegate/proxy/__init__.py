"""The way in over HTTP.

`server.py` starts, reloads and stops it. `app.py` takes each request: `access.py` says who the caller is, `body.py`
reads the body, and the rest is the planner's. `own_routes.py` serves the dashboard and the metrics, which `history.py`
and `metrics.py` make from each request's outcome.
"""
