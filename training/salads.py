"""Made-up garbage. Real faults are few, so these spread what they have in common over more words and languages."""

import itertools
import json
import string

import regex
from huggingface_hub import hf_hub_download

PIECE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|\s?[\p{L}\p{M}]+|\s?\d{1,3}|\s?\S|\s+")
FILLERS = [
    " ",
    "  ",
    "\n",
    "\n\n",
    ",",
    ".",
    ".",
    ",",
    "-",
    ":",
    ";",
    " (",
    ")",
    "/",
    '"',
    "'",
    "\t",
    "\xa0",
    " 1",
    "0",
]


def load_vocabularies():
    """The tokens of three tokenizers, commonest first."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + n): byte for n, byte in enumerate(others)}

    def tokens(model):
        with open(hf_hub_download(model, "tokenizer.json"), "rb") as file:  # noqa: PTH123
            return json.load(file)["model"]["vocab"]

    byte_level = [
        [bytes(map(byte_of.get, token)).decode(errors="replace") for token in list(tokens(model))[20:]]
        for model in ("HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-4.0-350m")
    ]
    return [*byte_level, [token.replace("▁", " ") for token, _ in tokens("FacebookAI/xlm-roberta-base")[4:]]]


class Salads:
    """Each recipe takes healthy prose, and yields pieces of garbage for as long as it is asked."""

    def __init__(self, dice, prose):
        self.dice, self.prose = dice, prose
        self.vocabularies = load_vocabularies()
        self.recipes = {
            self.random_tokens: ("token_salad", 4),
            self.many_languages: ("token_salad", 1.5),
            self.decay: ("token_salad", 1.5),
            self.shuffled_words: ("word_salad", 3),
            self.content_words: ("word_salad", 0.7),
            self.mojibake: ("token_salad", 0.6),
            self.fragments: ("token_salad", 1.5),
            self.keyboard: ("token_salad", 0.6),
            self.small_vocabulary: ("near_loop", 5),
            self.babble: ("token_salad", 1.3),
            self.doubled: ("near_loop", 0.7),
            self.few_phrases: ("near_loop", 2),
            self.one_unit: ("loop", 1.5),
        }

    def row(self):
        dice, source = self.dice, self.dice.choice(self.prose)
        (recipe,) = dice.choices(list(self.recipes), [weight for _, weight in self.recipes.values()])
        words = PIECE.findall(source["text"])
        opening = "".join(words[: dice.choice([0, 0, 0, dice.randint(1, 8), dice.randint(8, 90), dice.randint(8, 90)])])
        short = not opening and dice.random() < 0.4
        if recipe == self.babble and dice.random() < 0.6:
            opening, short = "", True
        length = dice.choice([dice.randint(22, 40), dice.randint(30, 90)]) if short else dice.randint(100, 360)
        text = opening
        for piece in recipe(words):
            if len(text := text + piece) >= len(opening) + length:
                break
        if short and dice.random() < 0.5:
            text = text.strip() + dice.choice(["", ".", "."])
        finish = "stop" if dice.random() < (0.8 if short else 0.2) else "length"
        kind, onset = self.recipes[recipe][0], len(opening)
        return {**source, "group": "salad", "kind": kind, "text": text, "onset": onset, "finish": finish}

    def random_tokens(self, words):
        vocabulary, skew = self.dice.choice(self.vocabularies), self.dice.choice([1, 1, 2, 3, 5, 8])
        while True:
            yield vocabulary[int(len(vocabulary) * self.dice.random() ** skew)]

    def many_languages(self, words):
        sources = [self.random_tokens(words), self.random_tokens(words)]
        sources += [self.shuffled_words(PIECE.findall(row["text"][:600])) for row in self.dice.sample(self.prose, 8)]
        while True:
            yield next(self.dice.choice(sources))

    def decay(self, words):
        noise, share = self.random_tokens(words), self.dice.uniform(0.4, 0.7)
        for word in itertools.cycle(words[len(words) // 2 :]):
            yield next(noise) if self.dice.random() < share else word

    def shuffled_words(self, words):
        filler = self.dice.choice([0, 0, 0.2])
        if self.dice.random() < 0.5:  # a model that has lost its context falls back on the commonest words
            words = [word for word in words if len(word) <= 5 and not word.strip().isdigit()] or words
        while True:
            yield self.dice.choice(FILLERS if self.dice.random() < filler else words)

    def content_words(self, words):
        english, glue = self.vocabularies[0][500 : self.dice.choice([3000, 49000])], self.dice.choice("    _")
        while True:
            if (word := self.dice.choice(english))[0] == " " and word[1:].isalpha():
                yield glue + word[1:]

    def mojibake(self, words):
        ranges = [(0x20, 0x7F), (0x80, 0x180), (0x4E00, 0x9FFF), (0x370, 0x700), (0x2000, 0x2800), (0xAC00, 0xD7A3)]
        ranges = [self.dice.choice(ranges[1:]), *self.dice.sample(ranges, self.dice.randint(0, 3))]
        ranges = [(0x4E00, 0x9FFF)] if self.dice.random() < 0.2 else ranges
        damage = self.dice.choice([0, 0.1, 0.3])
        while True:
            yield "\ufffd" if self.dice.random() < damage else chr(self.dice.randrange(*self.dice.choice(ranges)))

    def keyboard(self, words):
        dice, tokens = self.dice, self.random_tokens(words)
        keys = dice.sample(string.ascii_letters + string.digits, dice.randint(6, 50))
        signs, share = dice.sample(string.punctuation, dice.randint(5, 20)), dice.uniform(0.25, 0.5)
        while True:
            yield dice.choices([dice.choice(keys), dice.choice(signs), next(tokens)], [1 - share, share, 0.08])[0]

    def fragments(self, words):
        """Letters and stubs of words, as from a model that is far past its window."""
        dice, tokens = self.dice, self.random_tokens(words)
        letters = dice.sample(dice.choice([string.ascii_uppercase, string.ascii_letters]), dice.randint(2, 5))
        while True:
            stub = dice.choice(["", " ", " "]) + "".join(dice.choices(letters, k=dice.choice([1, 1, 2, 2, 3])))
            yield dice.choices([stub, dice.choice(FILLERS[:8]), next(tokens)], [5, 2, 1.5])[0]

    def small_vocabulary(self, words):
        """The more a piece has been used, the likelier it is to come again."""
        dice, used = self.dice, []
        sources = [self.random_tokens, self.random_tokens, self.shuffled_words, self.shuffled_words, self.fragments]
        sources += [self.mojibake] * 2 * (dice.random() < 0.2)
        sources = [source(words) for source in dice.sample(sources, 2)]
        novelty, stickiness, filler = dice.choice([1.5, 3, 6, 10]), dice.choice([0, 0.15, 0.5]), dice.choice([0, 0.3])
        while True:
            if dice.random() < novelty / (novelty + len(used)) or len(set(used)) < 3:
                used.append(dice.choice(FILLERS) if dice.random() < filler else next(dice.choice(sources)))
            else:
                used.append(used[-1] if dice.random() < stickiness else dice.choice(used))
            yield used[-1]

    def babble(self, words):
        """What looks like words and sentences, but is made of the same two or three letters."""
        dice = self.dice
        letters = dice.sample(string.ascii_uppercase, dice.randint(1, 3)) + dice.choice([[], ["A"], ["A"], ["I"]])
        endings = [dice.choice(self.vocabularies[0][300:3000]).strip().lower()[:3] for _ in range(2)]
        if dice.random() < 0.5:
            yield "".join(dice.choices(endings + letters, k=2)).lower() + dice.choice(["", "er", "ed"]) + "."
        while True:
            stub = "".join(dice.choices(letters, k=dice.choice([1, 1, 1, 2, 2, 3])))
            word = dice.choices([stub, stub + dice.choice(endings), dice.choice(["the", "a", "of", "and"])], [7, 1, 1])[
                0
            ]
            yield " " + word + dice.choice(["", "", "", ",", "."])

    def doubled(self, words):
        share = self.dice.choice([1, 1, 0.7])
        for word in itertools.cycle(words[len(words) // 3 :]):
            yield word * (2 if self.dice.random() < share else 1)

    def few_phrases(self, words):
        longest, ending = self.dice.choice([2, 3, 4]), self.dice.choice(["", "", ".", ",", ".\n"])
        phrases = [self._phrase(words, longest) + ending for _ in range(self.dice.randint(2, 6))]
        while True:
            yield self.dice.choice(phrases)

    def one_unit(self, words):
        units = [self._phrase(words, 4), *(next(kind(words)) for kind in (self.random_tokens, self.fragments))]
        unit = self.dice.choice(units)
        unit = unit if regex.search(r"\p{L}", unit) else next(self.content_words(words))[1:]
        stumble = itertools.islice(self.random_tokens(words), self.dice.choice([0, 0, 1, 4]))
        return itertools.chain(stumble, itertools.repeat(unit + self.dice.choice(["", "", "", ".", ". ", ",", "\n"])))

    def _phrase(self, words, longest):
        start = self.dice.randrange(len(words))
        return "".join(words[start : start + self.dice.randint(1, longest)])
