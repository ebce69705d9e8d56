"""Language that has lost its spaces or its punctuation, as under too strong a penalty on repeated tokens."""

import regex

from garblegate.detectors import Context, Finding, Text, hookimpl
from garblegate.detectors.quotes import ends_in_a_quote

# Each is counted in characters, and is above the longest in healthy public answers.
WITHOUT_SPACES = 240
WITHOUT_PUNCTUATION = 1600  # a model that is told to use no commas often drops the full stops too
STOPPED_WITHOUT_PUNCTUATION = 400  # where only the token limit ended the run
DENSITY = 2.5  # Chinese and Japanese say as much in so many times fewer characters
WORTH_NOTING = 0.25  # of the proof. A long sentence is shorter
WORTH_A_LOOK = 80  # so that healthy text pays for two searches a block and no more

SPACE = regex.compile(r"[^\S\n]")
PUNCTUATION = regex.compile(r"[\p{P}\n\t|]")
# Scripts such as Thai do without both, so they are in neither pattern.
SPACED_SCRIPTS = (
    r"\p{Latin}\p{Cyrillic}\p{Greek}\p{Arabic}\p{Hebrew}\p{Devanagari}\p{Bengali}\p{Hangul}\p{Armenian}\p{Georgian}"
)
IN_A_SENTENCE = rf"[{SPACED_SCRIPTS}\p{{M}}\d.,;:!?¿¡'’«»।،-]"
SHORTEST_PARAGRAPH = 100  # a list of words, or wrapped data, has shorter lines
UNSPACED = regex.compile(rf"(?r)(?:{IN_A_SENTENCE}{{{SHORTEST_PARAGRAPH},}}+\n{{1,2}}+)*+{IN_A_SENTENCE}*+\Z")
UNPUNCTUATED = regex.compile(rf"(?r)(?:[{SPACED_SCRIPTS}\p{{M}}]| (?! ))*+\Z")
DENSE = regex.compile(r"(?r)[\p{Han}\p{Hiragana}\p{Katakana}ー]*+\Z")
MOST_CAPITALS = 0.25  # German has under a tenth. Proteins and base64 have far more
MOST_COMMAS = 0.05  # a list that is packed tight has more
MOST_DIGITS = 0.05  # an identifier or a hash has more
FEWEST_LETTERS = 12  # different ones. DNA has four, and hexadecimal six


class RunOn:
    name = "run_on"

    def __init__(self, context: Context) -> None:
        self._prompt = context.prompt
        self._since_space = 0
        self._since_punctuation = 0

    def read(self, text: Text) -> Finding | None:
        size = len(text.block)
        self._since_space = 0 if SPACE.search(text.block) else self._since_space + size
        self._since_punctuation = 0 if PUNCTUATION.search(text.block) else self._since_punctuation + size
        if max(self._since_space, self._since_punctuation) < WORTH_A_LOOK or ends_in_a_quote(text, self._prompt):
            return None
        proof = STOPPED_WITHOUT_PUNCTUATION if text.finish == "length" else WITHOUT_PUNCTUATION
        findings = [
            _find(UNSPACED, WITHOUT_SPACES, "has no spaces between its words", text),
            _find(UNPUNCTUATED, proof, "runs on with no punctuation", text),
            _find(DENSE, proof / DENSITY, "runs on with no punctuation", text),
        ]
        return max(findings, key=lambda finding: finding.strength)


def _find(pattern: regex.Pattern[str], proof: float, reason: str, text: Text) -> Finding:
    match = pattern.search(text.recent)
    run = match[0] if match else ""
    is_cased_as_prose = sum(map(str.isupper, run)) <= MOST_CAPITALS * len(run)
    is_data = run.count(",") > MOST_COMMAS * len(run) or sum(map(str.isdigit, run)) > MOST_DIGITS * len(run)
    is_language = is_cased_as_prose and len(set(run)) >= FEWEST_LETTERS and not is_data
    strength = len(run) / proof if is_language and len(run) >= WORTH_NOTING * proof else 0
    return Finding("run_on", reason, text.end - len(run), strength, oddity="nonsense")


@hookimpl
def garblegate_detector() -> type[RunOn]:
    return RunOn
