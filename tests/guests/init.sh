#!/busybox sh
# A guest's first process. It mounts the three disks: the system, the project, and a shell script.
# Then it runs the script as root, reports the script's status and powers off.
set -e
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mkdir -p /dev /system
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 -o noatime /dev/vda /system
cd /system
/busybox mkdir -p home/user/ctview
/busybox chown 1000:1000 home/user
/busybox mount -t ext4 -o ro /dev/vdb home/user/ctview
/busybox tr -d '\0' </dev/vdc >script
/busybox cp /busybox .

/busybox mount -t proc proc proc
/busybox mount -t sysfs sys sys
/busybox mount -t tmpfs tmp tmp
/busybox mount --move /dev dev
/busybox mkdir dev/pts dev/shm
/busybox mount -t devpts pts dev/pts
/busybox mount -t tmpfs shm dev/shm
/busybox ln -s /proc/self/fd dev/fd
/busybox ln -s fd/0 dev/stdin
/busybox ln -s fd/1 dev/stdout
/busybox ln -s fd/2 dev/stderr

# As in a login session.
ulimit -n 524288
ulimit -S -n 1024
export PATH=/usr/bin:/usr/sbin
# stty waits until the console has sent everything.
exec /busybox switch_root /system /bin/sh -c \
    'sh /script </dev/null 2>&1; echo "guest status: $?"; stty -echo; /busybox poweroff -f'
