"""The offline side: training, attacks, calibration and evaluation."""
