"""The grower on value ranks, and the rounds of classic boosting and AdaBoost. Twins of cpu/ranks/."""
