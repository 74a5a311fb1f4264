name: seqfool audit
description: Audit a text model, put the report in the job's summary, and fail if a gate does.

inputs:
  model:
    description: A Hugging Face name, a folder, or package.module:name.
    required: true
  input:
    description: The file of rows.
    required: true
  fail-under:
    description: Fail unless this fraction of the rows is shown to withstand the gate's line.
  gate:
    description: The line for fail-under, such as typos or natural_typos.
  baseline:
    description: The folder of an earlier audit. Fail if the model is significantly worse than there.
  only:
    description: Measure just these lines, joined by commas.
  defence:
    description: The defences that stand before the model, joined by commas.
  options:
    description: >-
      Any other options of seqfool audit, one a line, as in --text-column=body. No shell reads
      them, so write no quotes.
  out:
    description: A new folder for the audit and its reports. By default it is a temporary one.
  extras:
    description: The extras of seqfool to install, joined by commas.
    default: hf
  cache:
    description: >-
      Keep downloaded models between jobs: true, false or auto. With auto they are kept unless
      HF_TOKEN is set, since a pull request could read a private model from the cache.
    default: auto

outputs:
  verdict:
    description: passed, failed or undecided; none without a gate or a baseline; or error.
    value: ${{ steps.audit.outputs.verdict }}
  out:
    description: The audit's folder, with report.html, report.md and junit.xml.
    value: ${{ steps.audit.outputs.out }}

runs:
  using: composite
  steps:
    - name: Install seqfool
      id: install
      shell: bash
      env:
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_DEFENCE: ${{ inputs.defence }}
        INPUT_CACHE: ${{ inputs.cache }}
        INPUT_EXTRAS: ${{ inputs.extras }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" install

    - name: Restore the model
      id: restore
      if: steps.install.outputs.cache-path
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.install.outputs.cache-path }}
        key: ${{ steps.install.outputs.cache-prefix }}
        restore-keys: ${{ steps.install.outputs.cache-prefix }}

    - name: Audit
      id: audit
      shell: bash
      env:
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_INPUT: ${{ inputs.input }}
        INPUT_FAIL_UNDER: ${{ inputs.fail-under }}
        INPUT_GATE: ${{ inputs.gate }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_DEFENCE: ${{ inputs.defence }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_OUT: ${{ inputs.out }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" audit

    # actions/cache saves nothing when a job fails, and a gate is there to fail.
    - name: Save the model
      if: >-
        !cancelled() && steps.install.outputs.cache-path && steps.audit.outputs.cache-key
        && steps.audit.outputs.cache-key != steps.restore.outputs.cache-matched-key
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.install.outputs.cache-path }}
        key: ${{ steps.audit.outputs.cache-key }}
