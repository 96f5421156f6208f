#!/bin/sh
# Process 1 of new mount and PID namespaces: chroot_init.sh ROOT CHECKOUT BUILD COMMAND
set -eu
root=$1

mount --bind "$root" "$root"
mkdir -p "$root/stakeout"
mount --bind "$2" "$root/stakeout"
mount --bind "$3" "$root/stakeout/build"
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
mount --rbind /dev "$root/dev"
for folder in dev/shm run tmp; do
    mount -t tmpfs tmpfs "$root/$folder"
done

# A worktree's repository lies outside it.
if [ -f "$2/.git" ]; then
    repository=$(git -C "$2" rev-parse --path-format=absolute --git-common-dir)
    mkdir -p "$root$repository"
    mount --bind -o ro "$repository" "$root$repository"
fi

# Unlike chroot(2), this leaves the tests free to make namespaces of their own.
cd "$root"
pivot_root . mnt
umount --lazy /mnt
cd /stakeout
# Not exec: this shell reaps the orphans.
env -i --default-signal PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 \
    sh -c "$4"
