#!/bin/sh
# The scripted agent. A test's script runs first, and may answer with one of the functions below.
# Otherwise a developer writes src/<task> and everybody else approves.
# shellcheck disable=SC2119,SC2120,SC2317,SC2329
case "$1" in
  --version) echo "${VERSION:-2.1.358} (Claude Code)"; exit ;;
  auth) echo "${AUTH:-{\"loggedIn\": true, \"authMethod\": \"oauth_token\"\}}"; exit ;;
  -p) ;;
  *) echo "$*" > "$RIG/interactive"; echo "by hand" > src/t1; exit ;;
esac
TASK=${NIGHTLOOP_TASK:-all} ROLE=$NIGHTLOOP_ROLE N=1 COST=0.01
while [ -e "$RIG/calls/$ROLE-$TASK-$N" ]; do N=$((N + 1)); done
PROMPT=$RIG/calls/$ROLE-$TASK-$N
{ cat; echo "ARGUMENTS $*"; } > "$PROMPT"

report() { printf '{"type":"result","subtype":"success","total_cost_usd":%s,"structured_output":%s}\n' "$COST" "$1"; }
finish() { report "{\"outcome\":\"done\",\"summary\":\"Built $TASK.\"${1:+,$1}}"; exit; }
write() { echo "${1:-ok}" > "src/$TASK"; }
block() { report "{\"outcome\":\"blocked\",\"summary\":\"Stuck.\",\"blockers\":[{\"title\":\"$1\",\"needs_human\":$2}]}"; exit; }
judge() { report "{\"verdict\":\"$1\",\"summary\":\"Read it.\",\"findings\":[{\"severity\":\"$2\",\"problem\":\"$3\"}]}"; exit; }
limit() { printf '{"type":"rate_limit_event","rate_limit_info":%s}\n' "$1"; }
fail() { printf '{"type":"assistant","error":"%s"}\n{"type":"result","subtype":"success","is_error":true}\n' "$1"; exit 1; }
await() { until [ -e "$RIG/$1" ]; do sleep 0.02; done; }

# shellcheck disable=SC1091
. "$RIG/script"
case $ROLE in
  developer) write; finish ;;
  planner) report '{"tasks":[]}' ;;
  *) report '{"verdict":"approve","summary":"Fine.","findings":[]}' ;;
esac
