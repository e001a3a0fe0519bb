"""Adds the present format version's files to saved/. Those of a released version are never written again."""

from pathlib import Path

import numpy as np
import specimens

import fastboost
from fastboost.model_files.versions import current_version

SAVED = Path(__file__).with_name("saved")


def main():
    (folder := SAVED / str(current_version())).mkdir(parents=True, exist_ok=True)
    expected = {}
    for name in specimens.NAMES:
        fastboost.save(model := specimens.fitted(name), folder / f"{name}.fastboost")
        for method, answer in specimens.answers(model, specimens.data_of(name)[0][:8]).items():
            expected[f"{name}.{method}"] = answer
    parts, *others = specimens.rare_parts()
    fastboost.save(([part for part, _ in parts], others), folder / "parts.fastboost")
    expected |= {f"parts.{number}": part.predict(X[:8]) for number, (part, X) in enumerate(parts)}
    fastboost.save(network := specimens.network(), folder / "network.fastboost")
    expected["network"] = network.predict_proba(specimens.NUMBERS[:8])
    np.savez_compressed(folder / "answers.npz", **expected)


if __name__ == "__main__":
    main()
