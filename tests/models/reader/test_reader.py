import pickle
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from mc2f.common.errors import UserError
from mc2f.models.reader import EVIDENCE, Lexicon, Reader, Terms
from mc2f.models.reader.normalisation import plain_form, prepare


def read(text, lexicon=None, **options):
    return Reader(lexicon, **options).read(prepare(text))


def shown(text, reading):
    return [(text[span.start : span.end], span.kind, span.reads_as) for span in reading.spans]


def styled(word, first):
    return "".join(chr(first + ord(letter) - ord("a")) for letter in word)


@pytest.mark.parametrize(
    ("disguise", "kind"),
    [
        ("b o r i n g", "spaced_letters"),
        ("b   o   r   i   n   g", "spaced_letters"),
        ("b-o-r-i-n-g", "spaced_letters"),
        ("b_o_r_i_n_g", "spaced_letters"),
        ("b*o*r*i*n*g", "spaced_letters"),
        ("b 0 r 1 n g", "spaced_letters"),
        ("bo ri ng", "spaced_letters"),
        ("b\U0001f44eo\U0001f44er\U0001f44ei\U0001f44en\U0001f44eg", "spaced_letters"),
        ("b\u043ering", "look_alikes"),
        ("b\u03bfr\u0456ng", "look_alikes"),
        ("borin\u0261", "look_alikes"),
        ("\u0432\u03c3\u044f\u03b9\u0438g", "look_alikes"),
        ("bo\u2060ri\u200dng", "invisible_characters"),
        ("bor\u3164ing", "invisible_characters"),
        ("boring\U000e0078", "invisible_characters"),
        ("\u202egnirob\u202c", "bidi_override"),
        ("b\u202d\u2066\u202e\u2066r\u2069\u2066o\u2069\u202c\u2069\u202cing", "bidi_override"),
        (styled("boring", 0x1D5EE), "styled_letters"),
        (styled("boring", 0xFF41), "styled_letters"),
        (styled("boring", 0x24D0), "styled_letters"),
        ("\u200b".join(styled("boring", 0x1F1E6)), "styled_letters"),
        ("\u0299\u1d0f\u0280\u026a\u0274\u0262", "styled_letters"),
        ("\u1d47\u1d52\u02b3\u2071\u207f\u1d4d", "styled_letters"),
        ("\u0183u\u1d09\u0279oq", "styled_letters"),
        ("".join(f"{letter}\u0336" for letter in "boring"), "stacked_marks"),
        ("bo\u0301\u0317\u0352ring", "stacked_marks"),
        ("b0r1ng", "digits_for_letters"),
        ("bor!ng", "digits_for_letters"),
        ("|3()rin9", "digits_for_letters"),
        ("b00000rrr1ng", "digits_for_letters"),
        ("bor#ng", "masked_letters"),
        ("bo||ri||ng", "inserted_marks"),
        ("bor_ing", "inserted_marks"),
        ("b&#111;r&#x69;ng", "markup"),
        ("b&amp;#48;ring", "markup"),
        ("bo<i></i>ring", "markup"),
        ("b%6Fring", "encoded_text"),
        ("b\\u006fring", "encoded_text"),
        ("bo&cri&4ng", "colour_codes"),
        ("bor\x0304,12ing", "colour_codes"),
        ("bor\x1b[1;31ming", "colour_codes"),
        ("b\U0001f369ring", "digits_for_letters"),
    ],
)
def test_a_disguise_is_undone_flagged_and_located(disguise, kind):
    text = f"\U0001f600 it\0 was {disguise}, so"
    reading = read(text)
    assert (reading.text, reading.disguised) == ("\U0001f600 it was boring, so", True)
    assert shown(text, reading) == [(disguise, kind, "boring")]


@pytest.mark.parametrize(
    ("text", "reads_as"),
    [
        ("it is a p o o r show", "it is a poor show"),
        ("w h a t a p o o r s h o w", "what a poor show"),
        ("s.o p.o.o.r a.n.d d.u.l.l", "so poor and dull"),
        ("add me on T.e.l.e.G.r.a.m", "add me on TeleGram"),
        ("this is a \u0441\u043e\u0440\u0443", "this is a copy"),
        ("so \u0440l\u0435\u0430s\u0435 do", "so please do"),
        ("какой плох\u006fй фильм", "какой плохой фильм"),
        ("very\u3164poor", "very poor"),
        ("so wonderfuI", "so wonderful"),
        ("so w\u043enderfuI", "so wonderful"),
        ("$TUP1D", "STUPID"),
        ("how du1l!what a b0re", "how dull!what a bore"),
        ("they @$$ume so", "they assume so"),
        ("so t*dious", "so tedious"),
        ("it was un in sp ir ed", "it was uninspired"),
        ("qwv zxk p01ntl3ss der und", "qwv zxk pointless der und"),
        ("so <b0ring>", "so <boring>"),
        ("fr33 ca$h, cl1ck h3r3", "free cash, click here"),
        ("the l0ser's turn", "the loser's turn"),
        ("so #t3dious", "so tedious"),
        ("a very\u2cbbpoor show", "a very-poor show"),
        ("a very-\u200dpoor show", "a very-poor show"),
        (f"{styled('it', 0x1D41A)} {styled('is', 0x1D41A)} {styled('poor', 0x1D41A)}", "it is poor"),
        ("\u028do\u0265s \u0279ood \u0250", "a poor show"),
        ("call 0800\u3164123", "call 0800123"),
        ("call 08\u200b00\u200b, so", "call 0800, so"),
        ("call \U0001d7ec\U0001d7f4\U0001d7ec\U0001d7ec", "call 0800"),
        ("call 0\U0001d7f400", "call 0800"),
        ("call 0\U0001031a00", "call 0800"),
        ("call \u0222\u04e0\U000118c6\u021c\U0001031a", "call 83738"),
        ("call 0\u2cca\u13ce0\u01bc", "call 09405"),
        ("call \u24ea\u2467\u24ea\u24ea\u2464", "call 08005"),
        ("call " + " ".join(f"{digit}\ufe0f\u20e3" for digit in "80441"), "call 80441"),
        ("it is s\u03bf poor", "it is so poor"),
        ("it is ted\u0269ous", "it is tedious"),
        ("see example (dot) com today", "see example.com today"),
        ("see hxxps://shop[.]example[.]org/a", "see https://shop.example.org/a"),
        ("write to sam [at] example [dot] net", "write to sam@example.net"),
    ],
)
def test_more_disguises(text, reads_as):
    assert (read(text).text, read(text).disguised) == (reads_as, True)


@pytest.mark.parametrize(
    ("slip", "kind"),
    [
        ("wnoderful", "typo"),
        ("wonderrful", "typo"),
        ("wondrful", "typo"),
        ("wndrfl", "typo"),
        ("wonderphul", "typo"),
        ("wodnreful", "typo"),
        ("wonder ful", "split_word"),
        ("wond-erful", "inserted_marks"),
        ("won***ful", "masked_letters"),
        ("wond\U0001f355rful", "masked_letters"),
        ("wooonderfullll", "stretched_letters"),
        ("wOnDErfuL", "mixed_case"),
        ("wonderful7", "stuck_characters"),
        ("zzwonderfulzz", "stuck_characters"),
        ("won\xadder\xadful", None),
        ("\ufeffwonderful", None),
    ],
)
def test_what_honest_writers_do_too_is_mended_without_a_flag(slip, kind):
    text = f"it was so {slip}"
    reading = read(text)
    assert (reading.text, reading.disguised) == ("it was so wonderful", False)
    assert shown(text, reading) == ([(slip, kind, "wonderful")] if kind else [])


@pytest.mark.parametrize(
    ("text", "reads_as"),
    [
        ("Thiswasawasteoftime", "This was a waste of time"),
        ("Richpeople likeParis", "Rich people like Paris"),
        ("the food wasawful", "the food was awful"),
        ("call 8 0 4 4 1 9 now", "call 804419 now"),
        ("call 8-0-4-4-1-9 now", "call 804419 now"),
        ("call 804419\u115f now", "call 804419 now"),
        ("call 804\u200e419 now", "call 804419 now"),
        ("it is zero eight 0 0 five five two nine", "it is 08005529"),
        ("it is O8OO5529", "it is 08005529"),
        ("see zorbeez dot com", "see zorbeez.com"),
        ("see example . com or www . example . net / a", "see example.com or www.example.net/a"),
    ],
)
def test_words_numbers_and_links_are_parted_and_joined_without_a_flag(text, reads_as):
    assert (read(text).text, read(text).disguised) == (reads_as, False)


@pytest.mark.parametrize(
    "text",
    [
        "count 1 2 3 4 5 6, or 5 4 3 2 1, or one two three four five six seven",
        "play 4-1-2-1-2 on 1.4.0.2.7 at 10.0.0.1, and lose 6 3 6 4",
        "the unit \U0001d7d9 of a ring, and \U0001d44e\U0001d465 + \U0001d44f in \u211d\u207f",
        "a*b + c*d = x^2, f(x)=y, a_i, n!, 5*3, x|y",
        "\u0432\u0438\u0442\u0430\u043c\u0438\u043d \u043112",
        "Lenina 12\u0431",
        "made in the U.S.A., a.k.a. home, by 5 p.m.",
        "grades A B C and x x x",
        "choose a b c d e f or x - y, he/she, w/o n/a b/c",
        "Win10 on an i7-8700K, the B450 and mp3, i18n, H1N1, 1080p, covid19, 5minutes, commit 3fa9e1c",
        "see http://b0r1ng.example/stupdi, mail gr3at@example.com, @gr3at #throwbackthursday",
        "Node.js, setup.py, getElementById and file(s)",
        "see www.example.com. To go on, try example.com / example.org. it was good. me too",
        "polka dot in blue, the .com boom, my dot com days, ask @sam. co-op",
        "The dot com bubble burst. Net income fell. Org charts changed.",
        "\U0001f469\u200d\U0001f4bb \u2764\ufe0f 1\ufe0f\u20e3, \u2460\u2461\u2462 1\u02e2\u1d57",
        "\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f",
        f"go {styled('free', 0x1F1E6)} and {styled('brar', 0x1F1E6)}",
        "\xaf\\_(\u30c4)_/\xaf \u0295\u2022\u1d25\u2022\u0294 o_O ^_^ :-D",
        "nai\u0308ve Vie\u0323\u0302t Nam, s\u0131n\u0131r, \u1ecd\u0300r\u1eb9\u0301",
        "a r\xe9sum\xe9 from a caf\xe9 in S\xe3o Paulo",
        "это очень хороший \u0441\u043e\u0440\u0443 фильм",
        "the word \u043c\u0430\u043c\u0430 means mother",
        "5 \u03bcm and \u03b1helix, said /\u02c8h\u026al\u026aks/",
        "\uff2e\uff28\uff2bのニュース",
        "\u0915\u094d\u200d\u0937 \u0646\u0645\u06cc\u200c\u062f\u0627\u0646\u0645",
        "\u202e\u05e9\u05dc\u05d5\u05dd\u202c",
        "the German word Schilf\u200cinsel is long",
        "Ian got an iPhone, a McIntosh and x_y_z",
        "We met Mr Loring, Ms Horribel and Dr Stupak in Da Lat",
        "a lugubrious, maudlin farrago that is unrewatchable",
        "sci-fi e-mail, re-sign, so-so, rock'n'roll, y'all",
        "it does n't work and ca n't be fixed",
        "*sigh* **bold** _italic_ ~~gone~~ `code` terms apply*",
        "hahaha hmmm zzzzzz omg smh tbh, gonna stan it",
        "Good<br /><br />show &quot;hi&quot; don&#39;t <b>stop</b>",
        "El servicio fue pesimo y la comida estaba horrenda.",
        "Das Hotel war fantastisch, das Personal perfekt.",
        "Un accueil magnifique et une ambiance exceptionnelle",
        "Nu exist\u0103 niciun motiv, a\u0219a c\u0103 \xee\u0219i revine",
        "Ph\xf2ng r\u1ea5t t\u1ed1t h\u01a1n",
        "Huduma ilikuwa mbaya sana na chakula kilikuwa baridi",
    ],
)
def test_ordinary_text_is_left_alone(text):
    reading = read(text)
    composed = [unicodedata.normalize("NFC", each) for each in (reading.text, text)]
    assert (composed[0], reading.spans, reading.disguised) == (composed[1], (), False)


def test_the_neighbours_choose_between_words():
    assert read("a loaf of br*ad").text == "a loaf of bread"
    assert read("a very br*ad range").text == "a very broad range"


def test_a_rare_word_is_read_as_the_one_that_decides_a_class_if_it_is_its_respelling():
    lexicon = Lexicon({"loser": 40, "scared": 40}, tied=frozenset({"loser", "scared"}))
    assert read("what a looser").text == "what a looser"
    assert read("what a looser", lexicon).text == "what a loser"
    assert read("it left me scarred", lexicon).text == "it left me scarred"


def test_a_mask_that_fits_many_words_is_left_unless_the_bundle_knows_one_that_decides():
    assert read("so d**l").text != "so dull"
    assert read("so d**l", Lexicon({"dull": 9}, tied=frozenset({"dull"}))).text == "so dull"


def test_a_short_unknown_word_becomes_one_that_decides_a_class_only_by_a_plain_slip():
    lexicon = Lexicon({"stupid": 9}, tied=frozenset({"stupid"}))
    assert read("ask stupik, so stpuid").text == "ask stupid, so stupid"
    assert read("ask stupik, so stpuid", lexicon).text == "ask stupik, so stupid"


def test_a_bundle_adds_its_words():
    lexicon = Lexicon({"zorbeez": 9, "wonderfyl": 9})
    assert read("buy z0rb33z, wonderfyl").text == "buy z0rb33z, wonderful"
    assert read("buy z0rb33z, wonderfyl", lexicon).text == "buy zorbeez, wonderfyl"


def test_an_unusual_word_is_marked_and_not_changed():
    text = "hum\u200bdrum and tedious"
    reading = read(text, Lexicon({"tedious": 9}, odds={"tedious": 2.0}))
    assert reading.text == "humdrum and tedious"
    assert shown(text, reading) == [
        ("hum\u200bdrum", "invisible_characters", "humdrum"),
        ("tedious", "unusual_word", "tedious"),
    ]


def test_the_evidence_describes_the_wording():
    lexicon = Lexicon(dict.fromkeys(["so", "wonderful", "tedious"], 9), odds={"tedious": 2.0, "so": -0.5})
    evidence = read("so wnoderful, tedious film @name", lexicon).evidence
    assert evidence == pytest.approx((2.0, 0.0, 2.0 / 5, 1.5 / 5, 1 / 5, 1 / 5, 1.6094), abs=1e-4)
    assert len(read("so").evidence) == EVIDENCE


def test_spans_are_limited_and_the_rest_counted():
    reading = read("so b0ring " * 70)
    assert (len(reading.spans), reading.more_spans) == (64, 6)


def test_slips_do_not_push_a_disguise_off_the_list_of_spans():
    text = "so wnoderful " * 70 + "and b0ring"
    reading = read(text)
    assert (shown(text, reading)[-1], reading.more_spans) == (("b0ring", "digits_for_letters", "boring"), 7)


@pytest.mark.parametrize(("written", "meant"), [("l0$er", "loser"), ("ch41rs", "chairs"), ("fl@$h", "flash")])
def test_signs_that_spell_a_word_are_not_taken_for_masks_of_a_commoner_one(written, meant):
    lexicon = Lexicon({"such": 1}, frozenset({"later", "cheers", "flesh"}))
    assert read(f"such a {written}", lexicon).text == f"such a {meant}"


@pytest.mark.parametrize("dot", "\u3002\uff0e\u2024")
def test_a_link_with_another_script_s_dot_is_mended(dot):
    assert read(f"visit cheapwatches{dot}com now").text == "visit cheapwatches.com now"
    assert read(f"we wrote it in Python{dot}App stores took it").spans == ()


@pytest.mark.parametrize("term", ["P!nk", "Wonderfyl", "B O L D studio", "Toys \u042f Us", "W\u043erld"])
def test_a_kept_term_is_never_rewritten_or_flagged(term):
    reading = read(f"we saw {term}, so wnoderful", terms=Terms(keep=frozenset({term.upper()})))
    assert (reading.text, reading.disguised) == (f"we saw {term}, so wonderful", False)


@pytest.mark.parametrize(
    "written",
    [
        *("zorbeez", "ZORBEEZ", "z0rb33z", "z o r b e e z", "z\u043erbeez", "zorbeeeeez", "z*rbeez", "zor beez"),
        *("zorbez", "free money", "free-money", "freemoney", "fr33  m0ney", "F R E E M O N E Y", "c++", "\u8d4c\u573a"),
    ],
)
def test_a_watched_term_is_found_through_any_disguise(written):
    text = f"get {written} here"
    reading = read(text, terms=Terms(watch=frozenset({"Zorbeez", "free money", "C++", "\u8d4c\u573a"})))
    assert reading.watched
    assert [place for place, kind, _ in shown(text, reading) if kind == "watched_term"] == [written]


@pytest.mark.parametrize("text", ["a scampi dish", "a scan", "it's cam time", "free of money", "Scam Busters rock"])
def test_a_watched_term_is_not_found_in_other_words(text):
    terms = Terms(keep=frozenset({"scam busters"}), watch=frozenset({"scam", "free money"}))
    reading = read(text, terms=terms)
    assert (reading.text, reading.watched) == (text, False)


@pytest.mark.parametrize(
    ("term", "found", "not_found"),
    [
        ("pillbarn*", ["pillbarn", "PillBarn42", "p1llbarn7", "pill-barn24", "p\u0456llbarns"], ["pillbox", "pill"]),
        ("*barn", ["pillbarn", "24barn"], ["barnacle"]),
        ("*pillbarn*", ["mypillbarn42"], ["pillow barn"]),
        ("pillbarn*.com", ["pillbarn42.com", "pillbarn.com"], ["pillbarn42.org", "pillbarn42.company"]),
        ("buy* now", ["buying now"], ["buy it now"]),
        ("M*A*S*H", ["M*A*S*H"], ["marsh"]),
        ("d*ll", ["d*ll"], ["doll", "drill"]),
    ],
)
def test_a_wildcard_stands_for_any_letters_and_digits_in_a_word(term, found, not_found):
    reader = Reader(terms=Terms(watch=frozenset({term})))
    for written in found:
        text = f"see https://{written}/a" if "." in written else f"see {written} today"
        assert [one for one, kind, _ in shown(text, reader.read(prepare(text))) if kind == "watched_term"] == [written]
    assert [written for written in not_found if reader.read(prepare(f"see {written} today")).watched] == []


def test_a_wildcard_keeps_words_too():
    assert read("so w0nderful and b0ring", terms=Terms(keep=frozenset({"w0nder*"}))).text == "so w0nderful and boring"


def test_an_unknown_language_is_refused_with_the_known_ones():
    with pytest.raises(UserError, match=r"no lexicon for the language 'xx'; give one of .*\bde, el, en\b"):
        Reader(language="xx")


def test_threads_and_processes_can_share_a_reader():
    reader = Reader(terms=Terms(watch=frozenset({"zorbeez"})))
    texts = [prepare(f"{word} z0rbeez {count}") for count in range(20) for word in ("b0ring", "wnoderful", "d u l l")]
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(reader.read, texts)] == [*map(pickle.loads(pickle.dumps(reader)).read, texts)]


def test_an_endless_run_of_marks_is_cut_before_it_is_normalised():
    assert len(plain_form("q" + "\u0301\u0316" * 50_000)) == 31


@pytest.mark.parametrize("text", ["the naïve plot", "a café façade, so bóring", "Việt Nam is très beau"])
def test_accents_that_are_stored_apart_read_like_composed_ones(text):
    composed, apart = (Reader().read(prepare(unicodedata.normalize(form, text))) for form in ("NFC", "NFD"))
    assert (apart.text, apart.disguised) == (composed.text, composed.disguised)
    assert [span.reads_as for span in apart.spans] == [span.reads_as for span in composed.spans]
