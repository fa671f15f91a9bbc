#!/bin/sh
# Enters an order in a ledger and mails its invoice. Neither happens twice, however often this is started.
set -eu

order=$(cat)

# A later start does not run the command, and gets the number that it printed the first time.
number=$(rienda once number -- sh -c '
    printf "%s\n" "$1" >> state/ledger.jsonl
    grep -c "" state/ledger.jsonl' sh "$order")

# For trying it out.
if [ -e crash ]; then
    rm crash
    kill -9 $$
fi

rienda once mail -- sh -c 'printf "Invoice %s: %s\n" "$1" "$2" >> state/outbox.txt' sh "$number" "$order"

echo "sent invoice $number"
