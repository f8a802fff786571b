import math
from itertools import islice

import pytest
import wordfreq

from mc2f.models.reader.words.frequencies import general_frequencies


def test_the_costs_of_common_and_rare_words_are_those_that_wordfreq_gives():
    general, listed = general_frequencies("en"), wordfreq.get_frequency_dict("en")
    for word in islice((word for word in listed if "00" not in word), 0, None, 97):
        assert general.lists(word)
        assert general.cost(word) == pytest.approx(-math.log10(listed[word]))
    assert (general.lists("qzxqzx"), general.cost("qzxqzx")) == (False, math.inf)


@pytest.mark.parametrize(("word", "language"), [("nicht", "de"), ("de", "es"), ("bardzo", "pl")])
def test_a_foreign_word_costs_what_it_does_where_it_is_commonest(word, language):
    frequency = wordfreq.get_frequency_dict(language)[word]
    assert general_frequencies("en").cost_abroad(word) == pytest.approx(-math.log10(frequency))
