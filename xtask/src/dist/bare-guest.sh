#!/bin/sh
# For a guest whose C library is gone: the static binary records, also under sudo.
set -e
if schedtrace --version 2>/dev/null; then echo the guest still has a C library; exit 1; fi
mv /job/schedtrace-*-linux /job/schedtrace
echo team:x:77:user >> /etc/group
expect() { [ "$1" = "$2" ] || { echo "expected '$1', not '$2'"; exit 1; }; }
ask() { schedtrace query run.fxt --format csv "$1" | tail -n 1; }

SUDO_UID=$(id -u user) SUDO_GID=$(id -g user)
export SUDO_UID SUDO_GID
# shellcheck disable=SC2016 # The command's own shell expands them.
naps='for nap in 1 2 3; do sleep 0.05; done; echo $USER $(id -G)'
expect "user $SUDO_GID 77" "$(schedtrace record --stacks -o run.fxt -- sh -c "$naps")"
expect user "$(stat -c %U run.fxt)"
expect '"ebpf"' "$(ask "SELECT str_value FROM metadata WHERE name = 'source'")"
expect 3 "$(ask "SELECT count(*) FROM thread_state WHERE syscall LIKE '%nanosleep'")"
schedtrace report run.fxt > report.txt
schedtrace export run.fxt --to parquet -o fleet
expect PAR1 "$(tail -c 4 fleet/sched/*.parquet)"
