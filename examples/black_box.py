"""Attack a plain function. From a shell: seqfool attack examples.black_box:sentiment TEXT"""

import seqfool

PRAISE = {"good", "fine", "great", "moving", "charming", "pleasure"}


def sentiment(text):
    good = sum(word in PRAISE for word in text.lower().split())
    return {"negative": 0.5, "positive": float(good)}


if __name__ == "__main__":
    (result,) = seqfool.attack(sentiment, "a good cast and a fine story")
    print(result.status, result.adversarial, result.output, "->", result.adversarial_output)
