#!/bin/sh
# A transport to this very machine, which misbehaves as the host's name says: fake_transport.sh FOLDER HOST COMMAND...
folder=$1 host=$2
shift 2
echo $$ >>"$folder/$host.pids"
[ -e "$folder/$host.down" ] && host=down
case $host in
down*) echo "ssh: connect to host $host port 22: Connection refused" >&2 && exit 255 ;;
hung*) exec sleep 600 ;;
stubborn*) trap '' TERM && exec sleep 600 ;;
password*) printf "ml@%s's password: " "$host" >&2 && cat >"$folder/typed" && exit 1 ;;
missing*) exec sh -c jobtop-is-not-installed ;;
older*) echo "jobtop: No such option '--serve'." >&2 && exit 2 ;;
newer*) echo '{"jobtop":"Hello","protocol":99,"version":"9.0"}' && exec cat >/dev/null ;;
garbled*) echo '{"jobtop":"Tick","summary":{"memory_used":1e999}}' && exec cat >/dev/null ;;
endless*) exec cat /dev/zero ;;
chatty*) exec yes ;;
deaf*) exec "$@" </dev/null ;;
banner*) printf '*****\nWelcome \033]0;owned\007 to \377 the cluster\r\n{"motd": 1}\nno newline' ;;
guarded*) export JOBTOP_READ_ONLY=1 ;;
apart*) exec unshare -pf --mount-proc --kill-child "$@" ;;
esac
exec "$@"
