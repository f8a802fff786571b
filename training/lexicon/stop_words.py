"""Words that no attack or recipe swaps."""

# Words that carry grammar or negation, for which a "synonym" changes what the sentence says.
_STOP_WORDS = {
    "determiners": "a an the this that these those some any all both either neither another other such",
    "pronouns": "i me my mine myself you your yours he him his himself she her hers herself it its itself we our ours "
    "they them their theirs who whom whose which what",
    "auxiliaries": "am is are was were be been being do does did has have had can could may might must should would",
    "prepositions": "about after among as at before between by during for from in into of off on onto out over per "
    "through to toward towards under until up upon with within",
    "links": "and or but if so than then though although unless whether while when where why how there here too",
    "negations": "no not nor never none nothing nobody cannot without n't",
    "clitics": "s t ll ve",
}
STOP_WORDS = frozenset(word for words in _STOP_WORDS.values() for word in words.split())


def is_stop(word: str) -> bool:
    """Whether a `word`, in any letter case, is a stop word or a contraction of one."""
    folded = word.lower().replace("\u2019", "'")
    return folded.partition("'")[0] in STOP_WORDS or folded.endswith("n't")
