"""Addresses, paths and the names of packages are made up freely, and look like salad to any model of language."""

import re

from garblegate.detectors.api import Text

NAME = re.compile(r"""(?:https?://|['"`][\w.:-]{0,40}/)[\w./:%?=&#@+~-]{8,}""", re.ASCII)
LONGEST_NAME = 256
AFTERMATH = 32  # characters for which a name still colours the scores


def ends_near_a_name(text: Text) -> bool:
    tail = text.recent[-LONGEST_NAME:]
    return any(name.end() >= len(tail) - AFTERMATH for name in NAME.finditer(tail))
