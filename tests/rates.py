"""Whether a detector flags the share of texts that it was calibrated for."""

from scipy.stats import betabinom


def assert_flags_its_share(verdicts, fpr, calibration_texts):
    """Both the calibration texts and those of the `verdicts` are samples, so the count of flags is beta-binomial.

    The toy models differ from one processor to another, and each processor is a new draw.
    """
    rank = int(fpr * (calibration_texts + 1))
    fewest, most = betabinom.interval(0.999, len(verdicts), rank, calibration_texts + 1 - rank)
    assert fewest <= sum(verdict.detection.flagged for verdict in verdicts) <= most
