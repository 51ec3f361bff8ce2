# Sourced by the recipes. Of two equal flags the later one counts, so the user's come last.
set -euo pipefail
root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH="$PATH:$root/.venv/bin"

if [ $# -lt 2 ]; then
    echo "usage: bash $0 DATA SAVE_DIR [more fairseq-train flags]" >&2
    exit 2
fi
data=$1 save_dir=$2
shift 2
user_flags=("$@")

train() {
    exec fairseq-train "$data" --save-dir "$save_dir" \
        --user-dir "$root/ipslt_fairseq" --task sign_to_text --criterion iterative_distillation \
        --no-epoch-checkpoints --log-format simple \
        "$@" ${user_flags[@]+"${user_flags[@]}"}
}
