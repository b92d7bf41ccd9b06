"""The dataset audit, which finds faulty data, leakage and shortcuts that would inflate a score."""
