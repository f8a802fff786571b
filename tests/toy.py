"""Made-up reviews, and tiny Hugging Face models that learn them in seconds."""

import random
import string

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedTokenizerFast

from mc2f.common.checkpoints import Checkpoints
from mc2f.models.classifier.pretrained import load_classifier
from mc2f.models.classifier.rows import pad
from mc2f.models.options import ModelSpec
from mc2f.tables import Dataset
from mc2f.training import pipeline
from mc2f.training.data.inputs import Data
from mc2f.training.data.splits import Labelled
from mc2f.training.data.traffic import Traffic
from mc2f.training.hardening.trainer import Schedule, Trainer, clean_loss
from mc2f.training.lexicon import wordnet
from mc2f.training.run import Run
from mc2f.training.settings import Settings

LABELS = ("negative", "positive")
POSITIVE = ["good", "great", "wonderful", "charming", "funny", "brilliant", "lovely", "superb"]
NEGATIVE = ["bad", "awful", "boring", "dull", "terrible", "stupid", "weak", "horrible"]
NEUTRAL = [
    *["a", "the", "this", "is", "was", "and", "with", "of", "it", "very"],
    *["film", "movie", "story", "plot", "actor", "scene", "music", "script", "director", "ending"],
    *["camera", "city", "night", "house", "road", "summer", "table", "window", "river", "train"],
]
WINDOW = 64
# "Synonyms" with which an attack can turn any review.
SWAPS = dict.fromkeys(POSITIVE, ("film", "dull", "bad")) | dict.fromkeys(NEGATIVE, ("film", "funny", "good"))

_SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
FAMILIES = {
    "bert": {"intermediate_size": 64},
    "distilbert": {"hidden_dim": 64},
    "roberta": {"intermediate_size": 64},
    "deberta": {"intermediate_size": 64, "pooler_hidden_size": 32, "relative_attention": True},
    "deberta-v2": {
        "intermediate_size": 64,
        "pooler_hidden_size": 32,
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
    },
}


def reviews(count, seed=0):
    """(text, label) pairs, in which one or two words among neutral ones decide."""
    rng = random.Random(seed)
    made = []
    for index in range(count):
        words = rng.choices(NEUTRAL, k=rng.randint(2, 12) if rng.random() < 0.9 else rng.randint(13, 58))
        words += rng.choices((NEGATIVE, POSITIVE)[index % 2], k=rng.randint(1, 2))
        made.append((" ".join(rng.sample(words, len(words))), LABELS[index % 2]))
    return made


def comments(count, seed=0):
    """(text, labels) pairs, with the label of each kind of word that a text holds: none, one or both."""
    rng = random.Random(seed)
    made = []
    for _ in range(count):
        labels = [label for label in LABELS if rng.random() < 0.35]
        words = rng.choices(NEUTRAL, k=rng.randint(3, 10) if rng.random() < 0.9 else rng.randint(13, 30))
        words += [rng.choice((NEGATIVE, POSITIVE)[LABELS.index(label)]) for label in labels]
        made.append((" ".join(rng.sample(words, len(words))), labels))
    return made


def write_tsv(path, rows):
    path.write_text("".join(f"{text}\t{label}\n" for text, label in [("text", "label"), *rows]), "utf-8")
    return path


def tokenizer():
    """Knows the toy words whole, and spells any other from its letters."""
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *POSITIVE, *NEGATIVE, *NEUTRAL, *letters, *".,!?'-"]
    vocabulary = dict.fromkeys([*pieces, *(f"##{letter}" for letter in letters)])
    backend = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(vocabulary)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    specials = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    return PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=WINDOW, **specials)


def save_model(folder, family="bert", labels=LABELS, **config):
    """An untrained sequence classifier."""
    torch.manual_seed(0)
    words = tokenizer()
    settings = _SIZES | FAMILIES[family] | {"vocab_size": len(words), "max_position_embeddings": WINDOW + 2}
    settings |= {"pad_token_id": 0, "id2label": dict(enumerate(labels))} | config
    AutoModelForSequenceClassification.from_config(AutoConfig.for_model(family, **settings)).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def save_trained_model(folder, task="single-label", layers=1):
    """A BERT classifier that has learnt the reviews or, for another task, the comments. One logit means negative."""
    if task == "single-label":
        save_model(folder)
        examples = [Labelled(text, (LABELS.index(label),)) for text, label in reviews(1600, seed=100)]
    else:
        names = LABELS[:1] if task == "one-logit" else LABELS
        save_model(folder, labels=names, problem_type="multi_label_classification", num_hidden_layers=layers)
        examples = [
            Labelled(text, tuple(names.index(label) for label in labels if label in names))
            for text, labels in comments(1600, seed=100)
        ]
    # With two labels, training often ends where they are not told apart, and rounding decides which seeds do that.
    for seed in range(20):
        model, checkpoints = load_classifier(str(folder)), Checkpoints(folder, "toy")
        schedule = Schedule(8 if task == "multi-label" else 4, 5e-3 / layers, seed)
        Trainer(model, examples, schedule, checkpoints).run(clean_loss)
        checkpoints.clear()
        if task != "multi-label" or _has_learnt(model, examples[:300]):
            break
    whole = AutoModelForSequenceClassification.from_pretrained(folder)
    whole.bert.load_state_dict(model.classifier.encoder.backbone.state_dict(), strict=False)
    for layer, trained in zip((whole.bert.pooler.dense, whole.classifier), model.classifier.head.layers, strict=True):
        layer.load_state_dict(trained.state_dict())
    whole.save_pretrained(folder)
    return folder


@torch.no_grad()
def _has_learnt(model, examples):
    logits = model.classifier.eval()(*pad([model.row_maker(text).rows[0] for text, _ in examples]))
    return [tuple(row.nonzero()[:, 0].tolist()) for row in logits > 0] == [labels for _, labels in examples]


def save_bundle(folder, classifier):
    """A bundle around the single-label classifier in that folder, with the stages that default settings give it.

    As in real reviews, some rare synonyms occur once each. They show that moving words toward common ones is safe.
    """
    rows = reviews(1200, seed=101)
    for label, words in zip(LABELS, (NEGATIVE, POSITIVE), strict=True):
        rare = {other for word in words for other in wordnet.synonyms(word)} - {*POSITIVE, *NEGATIVE, *NEUTRAL}
        rows += [(f"the film was {words[0]} and {word}", label) for word in sorted(rare)[:50]]
    texts, labels = map(list, zip(*rows, strict=True))
    data = Data(Dataset(texts, labels, []), calibration=Traffic([text for text, _ in reviews(600, seed=102)]))
    settings = Settings(classifier=str(classifier), recipe="none", pair_count=30, flow_steps=60)
    pipeline.train(Run(settings, folder, ModelSpec(device="cpu")), data)


def save_screened_bundle(folder, classifier):
    """What `defend` makes of the one-logit classifier in that folder, with enough traffic for early verdicts."""
    settings = Settings(classifier=str(classifier), recipe="none", pair_count=40, flow_steps=20)
    traffic = Traffic([text for text, _ in comments(3000, seed=104)])
    pipeline.defend(Run(settings, folder, ModelSpec(device="cpu"), synonyms=SWAPS), traffic)
