"""Attack a plain function. From a shell: seqfool attack examples.black_box:sentiment TEXT"""

import seqfool


def sentiment(text):
    words = text.lower().split()
    good = sum(word in ("good", "fine", "great") for word in words)
    return {"negative": 0.5, "positive": float(good)}


if __name__ == "__main__":
    (result,) = seqfool.attack(sentiment, "a good cast and a fine story")
    print(result.status, result.adversarial, result.output, "->", result.adversarial_output)
