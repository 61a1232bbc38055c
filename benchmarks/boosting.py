"""CatBoost at its defaults on one thread, in a process of its own.

CatBoost has no build for Python 3.15. `CATBOOST_PYTHON` names an interpreter that has it and pandas, so this
file imports nothing of the project.
"""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path


def serve():
    import catboost

    X, y, X_test, classify, options = pickle.load(sys.stdin.buffer)
    text = list(X.select_dtypes(exclude="number"))
    X, X_test = (t.assign(**{c: t[c].astype(str).fillna("missing") for c in text}) for t in (X, X_test))
    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    model = kind(thread_count=1, verbose=0, allow_writing_files=False, cat_features=text, **options)
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    pickle.dump(((model.predict_proba if classify else model.predict)(X_test), seconds), sys.stdout.buffer)


def catboost(X, y, X_test, classify=False, **options):
    """The predictions or probabilities for `X_test`, and the CPU seconds of the fit."""
    done = subprocess.run(
        [os.environ.get("CATBOOST_PYTHON", sys.executable), "-c", "from boosting import serve; serve()"],
        input=pickle.dumps((X, y, X_test, classify, options)),
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parent,
        check=True,
    )
    return pickle.loads(done.stdout)
