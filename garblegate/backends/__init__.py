"""What is known of each back end, and how it is found out. No I/O.

A `Backend` lasts as long as its settings do, and is shared by all requests. It remembers which runtime it is
(`recognition.py`), each model's window (`windows.py`) and health (`health.py`), and the keys that it has accepted
(`keys.py`). `probe.py` asks a model questions with known answers, `repair.py` acts on the result, and `upkeep.py` alone
decides when that happens in the background.
"""
