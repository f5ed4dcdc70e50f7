"""From a sheet to models: the plan, the folds, fitting and calibration."""
