"""What bagging does for a tree, and for nearest neighbours: it can only remove the variance between bags."""

import argparse

import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from fastboost import BaggingClassifier, DecisionTreeClassifier, KNeighborsClassifier
from fastboost.diagnostics import bias_variance, member_correlation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "path", help="a Parquet table of finite numbers, with labels in a column named target"
    )
    X = pd.read_parquet(parser.parse_args().path)
    y = X.pop("target")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    rows = {}
    for name, model in {"tree": DecisionTreeClassifier(), "5 neighbours": KNeighborsClassifier()}.items():
        bag = BaggingClassifier(model, n_estimators=25, random_state=0)
        for title, one in {name: model, f"{name}, bagged": bag}.items():
            split = bias_variance(one, X, y, X_test, y_test, n_rounds=30, train_size=0.5, random_state=0)
            rows[title] = {f"{part} %": 100 * value for part, value in split._asdict().items()}
        rows[title]["correlation"] = member_correlation(bag.fit(X, y), X_test, y_test).mean
    print(pd.DataFrame(rows).T.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
