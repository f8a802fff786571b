"""Reading words: of all that a spelling may stand for, the likeliest word at the least cost in edits.

Every cost here is minus the decimal logarithm of a probability, so costs add. A word that makes up a thousandth of all
text costs 3, and so does a slip that is made once in a thousand uses of a word.
"""
