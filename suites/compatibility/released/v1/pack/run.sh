#!/bin/sh
# Usage: sh run.sh RESULTS PROGRAM [ARGUMENT...]
# Runs `PROGRAM [ARGUMENT...] MODEL INPUTS OUTPUTS` for every entry of this pack. The program reads
# INPUTS/input_0.bin, ..., writes OUTPUTS/output_0.bin, ..., and exits with 77 for an unsupported model.
# Then, on the host: circlecheck judge PACK --outputs RESULTS
[ $# -ge 2 ] || { echo "usage: sh run.sh RESULTS PROGRAM [ARGUMENT...]" >&2; exit 2; }
pack=$(dirname "$0")
results=$1
shift
command -v "$1" >/dev/null || { echo "$1 is not a program" >&2; exit 2; }
while read -r name; do
    mkdir -p "$results/$name" || exit 2
    rm -f "$results/$name"/output_*
    "$@" "$pack/$name/model.tflite" "$pack/$name" "$results/$name" </dev/null >"$results/$name/log.txt" 2>&1
    echo $? >"$results/$name/status.txt"
done <"$pack/entries.txt"
