"""The baselines with which the papers' models are compared, one in each file.

| Model            | Method                                                 | File                |
| ---------------- | ------------------------------------------------------ | ------------------- |
| `nearest`        | Nearest neighbour, the baseline of the USG-MRF paper   | `nearest.py`        |
| `svm`            | A support vector machine on the concatenated cues      | `svm.py`            |
| `kernel_density` | The baseline of the holistic paper, on whole images    | `kernel_density.py` |
| A user's choice  | Any scikit-learn classifier, wrapped as a `Model`      | `sklearn_wrapper.py`|
"""
