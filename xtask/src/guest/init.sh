#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process: runs /command, and writes its status and /out to the first disk.
set -e
/bin/busybox --install -s /bin
export PATH=/job:/bin HOME=/
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tmpfs tmp /tmp
ip link set lo up

depmod
for module in virtio_pci virtio_console virtio_blk loop; do
    # One that is built in has no file.
    modprobe -q $module || true
done
until [ -b /dev/vdc ] && stty -F /dev/hvc0 2>/dev/null >&2; do sleep 0.1; done
exec 3<>/dev/hvc0
stty raw -echo <&3

cd /tmp
status=0
sh /command </dev/null >&3 2>&3 3>&- || status=$?
echo $status >/out/.status
tar -c -C /out -f /dev/vda .
sync
poweroff -f
