"""Attack an ONNX model, through onnxruntime and a function."""

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import seqfool

# These lines stand in for your own model and its preprocessing.
texts = ["a fine film", "a good cast", "a dull film", "a bad cast", "a long film"]
vectoriser = CountVectorizer().fit(texts)
features = vectoriser.transform(texts).toarray().astype(np.float32)
classifier = LogisticRegression(C=10).fit(features, [1, 1, 0, 0, 0])
exported = to_onnx(classifier, features[:1], options={"zipmap": False}).SerializeToString()

session = onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"])  # Or a path.


def probabilities(texts):
    counts = vectoriser.transform(texts).toarray().astype(np.float32)
    return session.run(["probabilities"], {"X": counts})[0]


model = seqfool.from_function(probabilities, ["negative", "positive"], returns="probabilities")

if __name__ == "__main__":
    (result,) = seqfool.attack(model, "a fine film")
    print(result.status, result.adversarial, result.output, "->", result.adversarial_output)
