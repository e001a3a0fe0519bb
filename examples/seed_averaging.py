"""One booster under ten seeds, beside the mean of the ten."""

import argparse

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from fastboost import HistGradientBoostingClassifier, VotingClassifier
from fastboost.diagnostics import bootstrap, member_correlation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a Parquet table, with labels in a column named target")
    X = pd.read_parquet(parser.parse_args().path)
    y, _ = pd.factorize(X.pop("target"), sort=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    members = [
        (f"seed {seed}", HistGradientBoostingClassifier(subsample=0.7, max_features=0.5, random_state=seed))
        for seed in range(10)
    ]
    ensemble = VotingClassifier(members, voting="soft").fit(X, y)

    def row_losses(model):
        return -np.log(model.predict_proba(X_test)[np.arange(len(y_test)), y_test])

    alone, together = np.array([row_losses(one) for one in ensemble.estimators_]), row_losses(ensemble)
    by_seed, gain = alone.mean(axis=1), bootstrap(np.mean, alone.mean(axis=0) - together, random_state=0)
    errors = member_correlation(ensemble, X_test, y_test)
    print(f"log loss of one seed  {by_seed.mean():.4f}, from {by_seed.min():.4f} to {by_seed.max():.4f}")
    print(f"log loss of the mean  {together.mean():.4f}")
    print(f"gain                  {gain.estimate:.4f}, 95% interval {gain.low:.4f} to {gain.high:.4f}")
    print(f"error correlation     {errors.mean:.3f}")
    print(f"variance removed      {errors.variance_reduction:.1%}, at most {errors.most_reduction:.1%}")


if __name__ == "__main__":
    main()
