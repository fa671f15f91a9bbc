#!/bin/sh
# A scratch PostgreSQL server on loopback, with TLS and no password. Its user and database are `postgres`.
#
#   postgres.sh start FOLDER PORT    sets FOLDER up if it is empty; its certificate is FOLDER/server.crt
#   postgres.sh crash FOLDER         stops it with no checkpoint, so that the next start must recover
set -eu
action=$1 folder=$2
bin=$(dirname "$(ls /usr/lib/postgresql/*/bin/pg_ctl 2>/dev/null | tail -n 1 | grep . || command -v pg_ctl)")

# PostgreSQL refuses to run as root.
as_owner() {
    if [ "$(id -u)" = 0 ]; then setpriv --reuid postgres --regid postgres --clear-groups "$@"; else "$@"; fi
}

mkdir -p "$folder"
cd "$folder"
case $action in
start)
    if [ ! -d data ]; then
        if [ "$(id -u)" = 0 ]; then chown postgres: .; fi
        as_owner "$bin/initdb" --pgdata data --username postgres --auth trust --encoding UTF8 --no-locale --no-sync >/dev/null
        as_owner openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false -keyout server.key -out server.crt 2>/dev/null
    fi
    as_owner "$bin/pg_ctl" start --silent --wait --pgdata data --log server.log --options "-h 127.0.0.1 -p $3 -k '' -N 300 \
        -c ssl=on -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key" </dev/null >/dev/null
    ;;
crash)
    as_owner "$bin/pg_ctl" stop --silent --wait --pgdata data --mode immediate
    ;;
esac
