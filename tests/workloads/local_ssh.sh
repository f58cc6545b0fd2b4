#!/bin/sh
# Stands in for ssh: it runs the command on this machine, under the host name that it was given.
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
exec unshare --uts sh -c "hostname $host; $*"
