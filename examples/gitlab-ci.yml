# Copy this job into .gitlab-ci.yml, and set its variables. docs/how-to/ci.md explains it.
seqfool:
  image: python:3.12
  variables:
    # seqfool is not on PyPI. Give the path of a copy in your repository, such as a submodule.
    SEQFOOL_SOURCE: ./seqfool
    MODEL: distilbert/distilbert-base-uncased-finetuned-sst-2-english
    ROWS: tests/reviews.csv
    GATE: natural_typos
    FAIL_UNDER: "0.8"
    GIT_SUBMODULE_STRATEGY: normal
    HF_HUB_CACHE: $CI_PROJECT_DIR/.cache/models
  cache:
    key: seqfool-models
    paths: [.cache/models]
    when: always
  before_script:
    - pip install --quiet "${SEQFOOL_SOURCE}[hf]"
  script:
    - seqfool audit --input="$ROWS" --gate="$GATE" --fail-under="$FAIL_UNDER" --out=audit -- "$MODEL"
  # This also runs when the gate has failed.
  after_script:
    - seqfool report audit --out=audit/junit.xml
    - seqfool report audit --out=audit/report.md
    - cat audit/report.md
  artifacts:
    when: always
    expose_as: seqfool report
    paths: [audit/report.md, audit/report.html]
    reports:
      junit: audit/junit.xml
