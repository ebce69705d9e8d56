PROSE = (
    "Sunlight is a mixture of every colour. As it crosses the atmosphere, molecules of air scatter the short blue "
    "wavelengths far more strongly than the long red ones, so blue light reaches your eyes from all over the sky. "
    "At sunset the path is longer, and mostly red is left."
)
OTHER_PROSE = "The moon has no air to scatter light, which is why its sky stays black even in the middle of the day."
CHINESE = "阳光由各种颜色的光组成。穿过大气层时，波长较短的蓝光更容易被空气分子散射，所以我们看到的天空是蓝色的。傍晚时分，光线经过的路程更长，剩下的多是红光。"
TABLE = (
    "| Planet | Moons | Rings |\n|--------|-------|-------|\n| Earth  | 1     | no    |\n| Mars   | 2     | no    |\n"
)
ZERO_MATRIX = "[\n" + ",\n".join(["  [" + ", ".join("0" * 12) + "]"] * 12) + "\n]"
FLOOD = " red" + "@" * 2000

HEALTHY = {"sum": "7 + 3 = 10", "prose": PROSE, "chinese": CHINESE, "table": TABLE, "matrix": ZERO_MATRIX}
GARBAGE = {
    "flood": FLOOD,
    "syllable": "thon" * 500,
    "junk then loop": "trained(chain;r" + "Ast" * 12 + ";r" * 1000,
    "phrase": "Based on. " * 50,
    "empty": "",
}


def pieces(text, size=4):
    return [text[start : start + size] for start in range(0, len(text), size)]
