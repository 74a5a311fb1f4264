#!/usr/bin/env bash
# The steps of action.yml. Its inputs arrive as variables, and are only ever passed as arguments.
set -euo pipefail

models=${HF_HUB_CACHE:-${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}/hub}

output() {
    # A line break in a value would start another output.
    printf '%s=%s\n' "$1" "${2//[$'\r\n']/ }" >>"$GITHUB_OUTPUT"
}

digest() {
    python -I -c 'import hashlib, sys; print(hashlib.sha256(sys.stdin.buffer.read()).hexdigest()[:16])'
}

cache_prefix() {
    echo "seqfool-models-$(printf '%s\n' "$INPUT_MODEL" "$INPUT_DEFENCE" | digest)-"
}

install() {
    if [[ ! $INPUT_EXTRAS =~ ^[a-z,\ ]*$ ]]; then
        echo "extras must be names joined by commas, such as hf,server." >&2
        exit 2
    fi
    # From the action's own files, since an index may list another project under this name.
    python -P -m pip install --quiet "$GITHUB_ACTION_PATH${INPUT_EXTRAS:+[$INPUT_EXTRAS]}"
    if [[ $INPUT_CACHE == true || ($INPUT_CACHE == auto && -z ${HF_TOKEN:-}) ]]; then
        output cache-path "$models"
        output cache-prefix "$(cache_prefix)"
    fi
}

audit() {
    local scratch out line status=0 verdict=error
    scratch=$(mktemp -d "$RUNNER_TEMP/seqfool.XXXXXX")
    out=${INPUT_OUT:-$scratch/audit}
    local arguments=()
    while IFS= read -r line; do
        line=${line%$'\r'}
        if [[ $line =~ ^\ *(--[a-z-]+)\ +(.+)$ ]]; then
            arguments+=("${BASH_REMATCH[1]}=${BASH_REMATCH[2]}")
        elif [[ $line =~ [^\ ] ]]; then
            arguments+=("$line")
        fi
    done <<<"$INPUT_OPTIONS"
    arguments+=(
        "--input=$INPUT_INPUT"
        "--out=$out"
        ${INPUT_FAIL_UNDER:+"--fail-under=$INPUT_FAIL_UNDER"}
        ${INPUT_GATE:+"--gate=$INPUT_GATE"}
        ${INPUT_BASELINE:+"--baseline=$INPUT_BASELINE"}
        ${INPUT_ONLY:+"--only=$INPUT_ONLY"}
        ${INPUT_DEFENCE:+"--defence=$INPUT_DEFENCE"}
    )

    # The log shows rows of data, and the runner must take none of them for a command.
    local token=$RANDOM$RANDOM$RANDOM$RANDOM
    echo "::stop-commands::$token"
    touch "$scratch/started"
    { seqfool audit "${arguments[@]}" -- "$INPUT_MODEL" 2>&1 >&3 | tee "$scratch/log" >&2; } 3>&1 ||
        status=$?
    # A folder that the audit refused still holds an earlier verdict.
    if [[ $status -le 1 && $out/audit.json -nt $scratch/started ]] &&
        seqfool report "--out=$out/report.md" -- "$out" &&
        seqfool report "--out=$out/junit.xml" -- "$out"; then
        cat -- "$out/report.md" >>"$GITHUB_STEP_SUMMARY"
        verdict=$(python -I -c 'import json, sys; print(json.load(sys.stdin)["verdict"] or "none")' <"$out/audit.json")
    else
        status=$((status ? status : 1))
    fi
    if [[ $status != 0 && $verdict != failed && $verdict != undecided ]]; then
        verdict=error
        {
            printf '\n**Error: seqfool ended with status %s.**\n\n' "$status"
            tail -n 5 "$scratch/log" | tr '\r' ' ' | sed 's/^/    /'
        } >>"$GITHUB_STEP_SUMMARY"
    fi
    echo "::$token::"

    output verdict "$verdict"
    output out "$out"
    if [[ -d $models ]]; then
        # The files are named by their content, so a new revision of a model gets a new key.
        output cache-key "$(cache_prefix)$(find "$models" -path '*/blobs/*' | sort | digest)"
    fi
    return "$status"
}

case $1 in
install) install ;;
audit) audit ;;
*) exit 2 ;;
esac
