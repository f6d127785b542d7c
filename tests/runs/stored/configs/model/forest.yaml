_target_: sklearn.ensemble.RandomForestClassifier
n_estimators: 5
