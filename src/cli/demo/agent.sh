#!/bin/sh
# Plays Claude Code for the demo: it edits files and prints the same stream, with no model behind it.
case "$1" in
  --version) echo "2.1.358 (scripted)"; exit ;;
  auth) echo '{"loggedIn": true, "authMethod": "oauth_token"}'; exit ;;
esac
prompt=$(cat)

# doing TOOL OBJECT SECONDS
doing() {
  printf '{"type":"assistant","message":{"content":[{"type":"tool_use","name":"%s","input":{"command":"%s"}}]}}\n' "$1" "$2"
  sleep "$3"
}

# report COST JSON
report() {
  now=$(date +%s)
  used=$(($(find tests -name '*.sh' | wc -l) + 30))
  printf '{"type":"rate_limit_event","rate_limit_info":{"unifiedWindows":{%s,%s}}}\n' \
    "\"seven_day\":{\"utilization\":0.$((used * 10 / 3 + 200)),\"resetsAt\":$((now + 400000))}" \
    "\"five_hour\":{\"utilization\":0.$((used * 4 - 110)),\"resetsAt\":$((now + 9000))}"
  printf '{"type":"result","subtype":"success","total_cost_usd":%s,"structured_output":%s}\n' "$1" "$2"
  exit
}

# build NAME BODY CALL EXPECTED SECONDS
build() {
  doing Write "tests/$1.sh" 0.5
  # shellcheck disable=SC2016
  printf '. ./src/%s.sh\ngot=$(%s)\n[ "$got" = "%s" ] || { echo "FAILED: %s gave $got, not %s"; exit 1; }\n' \
    "$1" "$3" "$4" "$3" "$4" > "tests/$1.sh"
  doing Write "src/$1.sh" "$5"
  printf '%s() { %s; }\n' "$1" "$2" > "src/$1.sh"
}

finish() { report "$1" "{\"outcome\":\"done\",\"summary\":\"$2\",\"decisions\":[$3]}"; }

if [ "$NIGHTLOOP_ROLE" != developer ]; then
  doing Read "the diff" 0.9
  if [ "$NIGHTLOOP_TASK" = t4 ] && ! grep -q -- -i src/search.sh; then
    report 0.08 '{"verdict":"request_changes","summary":"Not yet.","findings":[{"severity":"major","file":"src/search.sh","problem":"Searching for TEA does not find tea."}]}'
  fi
  report 0.07 '{"verdict":"approve","summary":"It does what the task asks, and the test would catch a slip.","findings":[]}'
fi

# shellcheck disable=SC2016
case "$NIGHTLOOP_TASK:$prompt" in
  t1:*)
    build price 'printf "%d.%02d" $(($1 / 100)) $(($1 % 100))' 'price 250' 2.50 1.2
    finish 0.41 "Prices print with two decimals." '{"decision":"Keep money as whole cents","reason":"Floats round","confidence":"confirmed"}' ;;
  t2:*)
    build stock 'echo $(($1 - $2))' 'stock 5 2' 3 3.2
    finish 0.63 "Selling an item lowers its stock." '{"decision":"Stock may go below zero","reason":"Back orders seem wanted","confidence":"unverified"}' ;;
  t3:*FAILED*)
    build discount 'echo $(($1 * (100 - $2) / 100))' 'discount 200 10' 180 0.5
    finish 0.58 "A discount takes a percentage off, rounded down." ;;
  t3:*)
    build discount 'echo $(($1 - $2))' 'discount 200 10' 180 1.4
    finish 0.39 "A discount lowers the price." ;;
  t4:*TEA*)
    build search 'echo tea | grep -i "$1"' 'search TEA' tea 0.4
    finish 0.44 "Search finds items by name, in any case." ;;
  t4:*)
    build search 'echo tea | grep "$1"' 'search tea' tea 0.9
    finish 0.29 "Search finds items by name." ;;
  t5:*)
    if [ ! -e src/tax.sh ]; then
      doing Grep tax 1
      report 0.12 '{"outcome":"blocked","summary":"A receipt shows tax, and nothing works it out.","blockers":[{"title":"Work out sales tax","detail":"Receipts need it.","needs_human":false}]}'
    fi
    build receipt 'echo "$1 $2"' 'receipt tea 2.50' 'tea 2.50' 1.3
    finish 0.47 "A receipt has one line for each item." ;;
  t6:*)
    build checkout 'echo $(($1 + $2))' 'checkout 180 70' 250 1.8
    finish 0.52 "Checking out adds up the basket." ;;
  *)
    build tax 'echo $(($1 / 5))' 'tax 200' 40 0.8
    finish 0.26 "Tax is a fifth of the price." ;;
esac
