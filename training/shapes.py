"""Made-up healthy text of the shapes that public answers lack: encodings, data, lists, very short answers."""

import base64
import codecs
import json
import string
import uuid

import regex

from training.corpus import healthy_row
from training.salads import PIECE

WORD = regex.compile(r"[\p{L}\p{M}]{4,}")
ALPHABETS = [
    *("ACGT", "ACGU", "acgt", "ACDEFGHIKLMNPQRSTVWY", "0123456789abcdef", "0123456789ABCDEF", "01", string.digits),
    *(
        string.ascii_letters + string.digits + "-_",
        string.ascii_uppercase + "234567",
        string.ascii_letters + string.digits,
    ),
]
CELLS = [
    "01",
    "0001",
    ".#",
    ". #",
    "XO.",
    "0123456789",
    "123456789.",
    "█ ",
    "░▒▓█",
    "⬛⬜",
    "🟩🟨⬛",
    "-x",
    "TF",
    "♜♟♙··",
]


class Shapes:
    def __init__(self, dice, answers, prose):
        self.dice, self.answers, self.prose = dice, answers, prose
        self.foreign = [row for row in prose if row["lang"] != "en"]
        code = " ".join(row["text"][:800] for row in answers if row["lang"] == "en")
        self.terms = regex.findall(r"`[^`\n]{1,30}`|\$[^$\n]{1,30}\$|\b[A-Z]{2,6}\d?\b|\b\w+[_.]\w+\b", code)
        self.english = WORD.findall(code[:400000])
        self.recipes = {
            self.encoded: 2,
            self.identifiers: 2,
            self.numbers: 3,
            self.grid: 3,
            self.records: 3,
            self.word_list: 3,
            self.ruled: 2,
            self.tool_call: 3,
            self.restyled: 2,
            self.emoji: 0.5,
            self.borrowings: 8,
            self.translations: 2,
            self.drawing: 3,
            self.templated: 5,
            self.refrain: 2,
            self.names: 4,
            self.blemished: 4,
            self.decorated: 2.5,
            self.short: 14,
        }

    def row(self):
        (recipe,) = self.dice.choices(list(self.recipes), list(self.recipes.values()))
        source = self.dice.choice(self.answers if recipe in (self.short, self.tool_call) else self.prose)
        source = self.dice.choice(self.foreign) if recipe == self.borrowings else source
        text = recipe(source["text"])[:1400]
        if recipe != self.short:
            text = self.dice.choice(["", "", "```\n", source["text"].partition("\n")[0][:120] + "\n\n"]) + text
        return healthy_row(text, f"shape/{recipe.__name__}", fold=source["fold"])

    def encoded(self, prose):
        data, dice = prose[: self.dice.randint(20, 300)].encode(), self.dice
        morse = " ".join("".join(dice.choices(".-", k=dice.randint(1, 4))) if byte != 32 else "/" for byte in data)
        bits = " ".join(f"{byte:08b}" for byte in data)
        escapes = "".join(map(dice.choice(["%{:02X}", "\\x{:02x}", "0x{:02X}, ", "&#{};"]).format, data))
        encodings = [base64.b64encode(data).decode(), base64.b32encode(data).decode(), data.hex(), data.hex(" ")]
        return dice.choice([*encodings, morse, bits, escapes, codecs.encode(data.decode(), "rot13")])

    def identifiers(self, prose):
        dice = self.dice
        alphabet, length = dice.choice(ALPHABETS), dice.choice([8, 12, 20, 32, 40, 60, 64, 300])
        if dice.random() < 0.15:
            return "\n".join(str(uuid.UUID(int=dice.getrandbits(128), version=4)) for _ in range(dice.randint(1, 20)))
        return dice.choice(["\n", "\n", " ", ", "]).join(
            "".join(dice.choices(alphabet, k=length)) for _ in range(dice.randint(1, 14))
        )

    def numbers(self, prose):
        dice = self.dice
        start, step, top = dice.randint(0, 50), dice.choice([1, 1, 2, 5, 10]), dice.choice([2, 10, 100, 10000])
        value = dice.choice(
            [
                lambda n: start + n * step,
                lambda n: dice.randrange(top),
                lambda n: round(dice.gauss(0, top), step % 4 + 1),
                lambda n: dice.randrange(top) * (dice.random() < 0.15),
            ]
        )
        return dice.choice([", ", " ", "\n", ",", "\t"]).join(str(value(n)) for n in range(dice.randint(5, 150)))

    def grid(self, prose):
        dice = self.dice
        cells, width, gap = dice.choice(CELLS), dice.randint(4, 24), dice.choice(["", " ", ", ", " | ", " & "])
        weights = [dice.choice([1, 1, 12]) for _ in cells]
        frame = dice.choice(["{}", "{}", "[{}],", "| {} |", "    [{}],", "{} \\\\"])
        return "\n".join(
            frame.format(gap.join(dice.choices(cells, weights, k=width))) for _ in range(dice.randint(3, 16))
        )

    def records(self, prose):
        dice, words = self.dice, WORD.findall(prose) or ["item"]
        kinds = [
            lambda n: n + 1,
            lambda n: dice.choice(words),
            lambda n: dice.choice(words),
            lambda n: words[0],
            lambda n: dice.random() < 0.2,
            lambda n: None,
            lambda n: round(dice.uniform(0, 99), 2),
            lambda n: f"2025-03-{n + 1:02}",
        ]
        columns = {dice.choice(words).lower(): kind for kind in [kinds[0], *dice.sample(kinds, dice.randint(1, 5))]}
        rows = [{name: kind(n) for name, kind in columns.items()} for n in range(dice.randint(3, 25))]
        if dice.random() < 0.4:
            return json.dumps(rows, ensure_ascii=False, indent=dice.choice([None, 2, 4]))
        gap, frame = dice.choice([(",", "{}"), ("\t", "{}"), (" | ", "| {} |"), (", ", "({}),"), (";", "{}")])
        return "\n".join(frame.format(gap.join(map(str, row))) for row in [columns, *(row.values() for row in rows)])

    def word_list(self, prose):
        dice, words = self.dice, list(dict.fromkeys(WORD.findall(prose)))
        words = dice.sample(words, min(len(words), dice.randint(3, 60)))
        words = sorted(words) if dice.random() < 0.2 else words
        case = dice.choice([str.lower, str.lower, str.capitalize, str.upper])
        item = dice.choice(["{1}, ", "{1}, ", "{1}\n", "- {1}\n", "{0}. {1}\n", "#{1} ", '"{1}", ', "{1}; ", "{1} | "])
        return "".join(item.format(number, case(word)) for number, word in enumerate(words, 1)).rstrip(",; |\n")

    def ruled(self, prose):
        dice, words = self.dice, WORD.findall(prose) or ["item"]
        rule, width = dice.choice("-=_*#.~─═ "), dice.randint(20, 100)
        line = dice.choice(["{word} {fill} {n}", "{word}: {fill}", "{rule}\n{word}\n{rule}\n", "|{fill}|{word}|"])
        return "\n".join(
            line.format(word=word.title(), fill=rule * (width - len(word)), rule=rule * width, n=7 * n + 1)
            for n, word in enumerate(dice.choices(words, k=dice.randint(2, 10)))
        )

    def tool_call(self, answer):
        keys = ["query", "content", "path", "text", "command", "name", "body", "new_string", "title", "input"]
        arguments = {key: self.short(answer) for key in self.dice.sample(keys, self.dice.randint(0, 3))}
        arguments[self.dice.choice(keys)] = answer[: self.dice.randint(10, 500)]
        text = json.dumps(arguments, ensure_ascii=False, separators=self.dice.choice([(",", ":"), (", ", ": ")]))
        return text.replace("\\n", "\n") if self.dice.random() < 0.5 else text

    def restyled(self, prose):
        prose = prose[:400]
        bare = regex.sub(r"\p{P}", "", prose).lower()
        return self.dice.choice(
            [prose.upper(), prose.title(), bare, bare, prose.replace("\n", "\r\n"), " ".join(prose[:60])]
        )

    def emoji(self, prose):
        gap = self.dice.choice(["", "", " "])
        return gap.join(chr(self.dice.randrange(0x1F330, 0x1F64F)) for _ in range(self.dice.randint(1, 50)))

    def borrowings(self, prose):
        """Technical writing in any language is full of English terms, code and formulas."""
        dice, share = self.dice, self.dice.choice([0.08, 0.15, 0.3])
        frame = dice.choice(["{}", " {} ", " {}", " **{}**", " ({})", ' "{}"', " ```{}``` ", " ${}$", " «{}»"])
        terms = dice.sample(self.terms, dice.randint(1, 8)) + dice.sample(self.english, dice.randint(0, 8))
        pieces = PIECE.findall(prose[:500])
        return "".join(frame.format(dice.choice(terms)) if dice.random() < share else piece for piece in pieces)

    def translations(self, prose):
        dice = self.dice
        length, item = (
            dice.choice([2, 4, 10, 20]),
            dice.choice(["{1}\n", "- {0}: {1}\n", "{1}, ", "| {0} | {1} |\n", "{1} ({0})\n"]),
        )
        phrases = ["".join(PIECE.findall(row["text"][:200])[:length]).strip() for row in dice.sample(self.foreign, 12)]
        return "".join(item.format(dice.choice(self.english).title(), phrase) for phrase in phrases)

    def drawing(self, prose):
        dice, mirror = self.dice, str.maketrans("/\\()<>[]{}", "\\/)(><][}{")
        strokes = dice.sample(
            [
                "/",
                "\\",
                "|",
                "(",
                ")",
                "_",
                "__",
                "-",
                "--",
                "o",
                "O",
                "^",
                ".",
                "'",
                '"',
                "=",
                "*",
                ">",
                "~",
                "`",
                "#",
            ],
            8,
        )
        lines, width = [], dice.randint(2, 10)
        for _ in range(dice.randint(3, 12)):
            half = "".join(dice.choices([" ", "  ", *strokes], [4, 2] + [1] * 8, k=dice.randint(1, width))).rjust(width)
            other = half[::-1].translate(mirror) if dice.random() < 0.7 else "".join(dice.sample(half, len(half)))
            lines.append(half + dice.choice(["", "_", " ", "."]) + other.rstrip())
        return "\n".join(lines) + dice.choice(["", "\n```", "\n\n" + prose[:80]])

    def templated(self, prose):
        """Logs, statements and litanies: one line, many times, with a number or a word changed."""
        dice, words = self.dice, WORD.findall(prose) or ["item"]
        pieces = PIECE.findall(
            self.short(dice.choice([prose, dice.choice(self.answers)["text"]])) + " " + self.short(prose)
        )
        slot, start = dice.choice([0, len(pieces), dice.randint(0, len(pieces))]), dice.randint(0, 20)
        fill = dice.choice(["{0} ", "-{0:02} ", " {1} ", " {1} ", "10:15:{0:02}Z INFO ", " {1} {0} ", "[{0}] "])
        before, after, count = "".join(pieces[:slot]), "".join(pieces[slot:]), dice.randint(4, 30)
        return "\n".join(before + fill.format(start + n, dice.choice(words)) + after for n in range(count))

    def refrain(self, prose):
        dice = self.dice
        lines = [self.short(prose) for _ in range(12)]
        chorus = "\n".join(dice.choices(lines[:3], k=dice.randint(2, 5)))
        return "\n\n".join(dice.choice([chorus, "\n".join(dice.sample(lines, 3))]) for _ in range(dice.randint(3, 8)))

    def names(self, prose):
        """Paths, packages, addresses and calls, whose parts nobody has seen before."""
        dice = self.dice

        def name():
            parts = [
                dice.choice([word.lower(), word.lower(), word.title(), word[:3], str(dice.randrange(300))])
                for word in dice.choices(self.english, k=dice.randint(1, 4))
            ]
            return dice.choice("--__.").join(parts) if dice.random() < 0.75 else "".join(parts)

        forms = [
            "https://{}.com/{}/{}?id={}",
            "{}/{}:{}",
            "/usr/{}/{}/{}.py",
            "{}.{}('{}/{}')",
            "--{}={}",
            "{}@{}.org",
            "{}=={}",
            "<{}>: {}",
            "{} ({})",
            '"{}": "{}",',
        ]
        forms, end = dice.sample(forms, dice.randint(1, 4)), dice.choice(["\n", "\n", "\\n", " ", "\n- "])
        return end.join(dice.choice(forms).format(name(), name(), name(), name()) for _ in range(dice.randint(1, 12)))

    def blemished(self, prose):
        """A character that a tokenizer split, a stray word in another script, a stop token: flaws, but not garbage."""
        dice, pieces = self.dice, PIECE.findall(prose[: self.dice.choice([30, 60, 90, 400])])
        stray = dice.choice(PIECE.findall(dice.choice(self.foreign)["text"][:200]))
        flaw = dice.choice(
            ["\ufffd", "\ufffd", " \ufffd", "\ufffd\ufffd", stray, stray, "\x0c", "\x08", "\u200b", "\ufeff"]
        )
        for _ in range(1 + len(pieces) // 40):
            pieces.insert(dice.randint(0, len(pieces)), flaw)
        start = dice.choice(["", "", "", "\n\n", " ", "<think>\n\n</think>\n\n", "<|channel|>final<|message|>"])
        return start + "".join(pieces) + dice.choice(["", "", "", "<|im_end|>", "</s>", "<end_of_turn>", "<|eot_id|>"])

    def decorated(self, prose):
        """Terminal colours, typographic spaces, and the lettering that Unicode has in place of fonts."""
        dice, prose = self.dice, prose[: self.dice.choice([40, 80, 300])]
        first = dice.choice([0x1D400, 0x1D4D0, 0x1D5D4, 0x1D670, 0x24B6, 0x2801])
        coloured = (
            f"\x1b[{dice.randint(31, 37)}m{word}\x1b[0m" if dice.random() < 0.4 else word for word in prose.split(" ")
        )
        return dice.choice(
            [
                *[" ".join(coloured)] * 2,
                prose.translate(
                    dict(enumerate(range(first, first + 26), 65)) | dict(enumerate(range(first + 26, first + 52), 97))
                ),
                "".join(letter + "".join(chr(dice.randint(0x300, 0x333)) for _ in range(3)) for letter in prose[:60]),
                prose.translate({point: point + 0xFEE0 for point in range(33, 127)}),
                regex.sub(" ", lambda _: dice.choice("    \xa0\u202f"), prose).replace("-", "\u2011"),
                regex.sub(" ", lambda _: dice.choice([" ", " ", f" {self.emoji(prose)[:2]} "]), prose),
            ]
        )

    def short(self, answer):
        line = self.dice.choice([line for line in answer.splitlines() if line.strip()] or ["OK"]).strip()
        words = self.dice.choice(regex.split(r"(?<=[.!?。:])\s+", line)).split(" ")
        return " ".join(words[: self.dice.choice([1, 2, 3, 5, 8, 12, 20])])[:110]
